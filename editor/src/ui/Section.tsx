import { ChevronRight } from "lucide-react";
import { useState, type ReactNode } from "react";

interface Props {
  title: string;
  children: ReactNode;
}

export function Section({ title, aside, children }: Props & { aside?: ReactNode }) {
  return (
    <section className="section" aria-label={title}>
      <header>
        <h3>{title}</h3>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** A section for what is seldom used. It starts closed unless it has something to show. */
export function Fold({ title, filled, children }: Props & { filled: boolean }) {
  const [open, setOpen] = useState(filled);
  return (
    <details className="fold" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <h3>{title}</h3>
        <ChevronRight size={14} />
      </summary>
      {open && <div className="stack">{children}</div>}
    </details>
  );
}

export const Hint = ({ children }: { children: ReactNode }) => <p className="hint">{children}</p>;

export const Fault = ({ children }: { children: ReactNode }) =>
  children ? (
    <p className="fault" role="alert">
      {children}
    </p>
  ) : null;
