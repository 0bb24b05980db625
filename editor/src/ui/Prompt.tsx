import { useRef, type ComponentProps } from "react";
import { Form } from "./Action";
import { Dialog } from "./Dialog";
import { Hint } from "./Section";

interface Props {
  title: string;
  hint: string;
  action: string;
  input: ComponentProps<"input">;
  /** What went wrong, that the user is asked. */
  reason?: string;
  onSubmit: (text: string) => Promise<unknown>;
  onClose?: () => void;
}

/** A dialog that asks for one line, and shows why it was not accepted. */
export function Prompt({ title, hint, action, input, reason, onSubmit, onClose }: Props) {
  const box = useRef<HTMLInputElement>(null);
  return (
    <Dialog title={title} onClose={onClose}>
      <Form
        label={title}
        action={action}
        onSubmit={() => onSubmit(box.current?.value.trim() ?? "")}
      >
        {reason && <p className="callout">{reason}</p>}
        <Hint>{hint}</Hint>
        <input ref={box} required autoComplete="off" spellCheck={false} {...input} />
      </Form>
    </Dialog>
  );
}
