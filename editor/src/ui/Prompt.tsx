import { useState, type ComponentProps } from "react";
import { explain } from "../shell/notices";
import { Button } from "./Button";
import { Dialog } from "./Dialog";
import { Fault, Hint } from "./Section";

interface Props {
  title: string;
  hint: string;
  action: string;
  input: ComponentProps<"input">;
  onSubmit: (text: string) => Promise<unknown>;
  onClose?: () => void;
}

/** A dialog that asks for one line, and shows why it was not accepted. */
export function Prompt({ title, hint, action, input, onSubmit, onClose }: Props) {
  const [fault, setFault] = useState("");
  const [busy, setBusy] = useState(false);
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          setBusy(true);
          setFault("");
          onSubmit(event.currentTarget.querySelector("input")?.value.trim() ?? "")
            .catch((error: unknown) => setFault(explain(error)))
            .finally(() => setBusy(false));
        }}
      >
        <Hint>{hint}</Hint>
        <input required autoComplete="off" spellCheck={false} {...input} />
        <Fault>{fault}</Fault>
        <div className="actions">
          <Button look="primary" type="submit" disabled={busy}>
            {action}
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
