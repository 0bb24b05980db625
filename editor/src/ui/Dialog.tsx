import { X } from "lucide-react";
import { useEffect, useId, useRef, type ReactNode } from "react";
import { useWords } from "../i18n";
import { IconButton } from "./Button";

interface Props {
  title: string;
  /** Without it the dialog cannot be dismissed. */
  onClose?: () => void;
  wide?: boolean;
  children: ReactNode;
}

export function Dialog({ title, onClose, wide, children }: Props) {
  const t = useWords();
  const heading = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => {
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog
      ref={dialog}
      className="dialog"
      data-wide={wide}
      aria-labelledby={heading}
      closedby={onClose ? "any" : "none"}
      onClose={(event) => (onClose ? onClose() : event.currentTarget.showModal())}
    >
      <h2 id={heading}>{title}</h2>
      {children}
      {onClose && <IconButton icon={X} label={t.close} onClick={onClose} />}
    </dialog>
  );
}
