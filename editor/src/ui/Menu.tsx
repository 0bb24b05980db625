import type { LucideIcon } from "lucide-react";
import { useId, useRef, type ReactNode } from "react";

interface Props {
  label: string;
  face: ReactNode;
  children: ReactNode;
}

/** A button that opens a panel under itself. The browser handles Escape, focus and clicks outside. */
export function Menu({ label, face, children }: Props) {
  const id = useId();
  const panel = useRef<HTMLDivElement>(null);
  function alignWith(button: HTMLElement) {
    const { left, bottom } = button.getBoundingClientRect();
    panel.current?.style.setProperty("--left", `${left}px`);
    panel.current?.style.setProperty("--top", `${bottom}px`);
  }
  return (
    <>
      <button
        type="button"
        className="button quiet menu-button"
        aria-label={label}
        title={label}
        popoverTarget={id}
        onClick={(event) => alignWith(event.currentTarget)}
      >
        {face}
      </button>
      <div id={id} ref={panel} popover="auto" className="menu">
        {children}
      </div>
    </>
  );
}

interface ItemProps {
  icon: LucideIcon;
  shortcut?: string;
  onPick: () => void;
  children: string;
}

export function MenuItem({ icon: Icon, shortcut, onPick, children }: ItemProps) {
  return (
    <button
      type="button"
      className="menu-item"
      onClick={(event) => {
        event.currentTarget.closest<HTMLElement>("[popover]")?.hidePopover();
        onPick();
      }}
    >
      <Icon size={15} />
      {children}
      {shortcut && <kbd aria-hidden>{shortcut}</kbd>}
    </button>
  );
}
