import { useState, type ComponentProps, type ReactNode } from "react";
import { attempt, explain } from "../shell/notices";
import { Button } from "./Button";
import { Fault } from "./Section";

type ActionProps = Omit<ComponentProps<typeof Button>, "onClick"> & { act: () => Promise<unknown> };

/** A button that asks the server for something: once, however it is clicked. */
export function Action({ act, ...rest }: ActionProps) {
  const [busy, setBusy] = useState(false);
  return (
    <Button
      aria-disabled={busy}
      onClick={({ detail: clicks }) => {
        if (busy || clicks > 1) return;
        setBusy(true);
        attempt(act().finally(() => setBusy(false)));
      }}
      {...rest}
    />
  );
}

interface FormProps {
  label: string;
  action: string;
  onSubmit: () => Promise<unknown>;
  /** More buttons, before the one that submits. */
  extra?: ReactNode;
  disabled?: boolean;
  children: ReactNode;
}

/** A form that shows why it was not accepted. */
export function Form({ label, action, onSubmit, extra, disabled, children }: FormProps) {
  const [fault, setFault] = useState("");
  const [busy, setBusy] = useState(false);
  return (
    <form
      className="stack form"
      aria-label={label}
      onSubmit={(event) => {
        event.preventDefault();
        setBusy(true);
        setFault("");
        onSubmit()
          .catch((error: unknown) => setFault(explain(error)))
          .finally(() => setBusy(false));
      }}
    >
      {children}
      <Fault>{fault}</Fault>
      <div className="actions">
        {extra}
        <Button look="primary" type="submit" disabled={busy || disabled}>
          {action}
        </Button>
      </div>
    </form>
  );
}
