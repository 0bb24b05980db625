import type { KeyboardEvent } from "react";

interface Props<T> {
  label: string;
  tabs: { id: T; title: string; count?: string; alert?: boolean }[];
  chosen: T | null;
  onChoose: (id: T) => void;
}

export function Tabs<T extends string>({ label, tabs, chosen, onChoose }: Props<T>) {
  function onKeyDown(event: KeyboardEvent<HTMLElement>, index: number) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const next = step && (index + step + tabs.length) % tabs.length;
    if (next === undefined) return;
    const tab = event.currentTarget.parentElement?.querySelectorAll("button")[next];
    tab?.focus();
    tab?.click();
  }
  return (
    <div className="tabs" role="tablist" aria-label={label}>
      {tabs.map(({ id, title, count, alert }, index) => (
        <button
          key={id}
          type="button"
          role="tab"
          aria-selected={id === chosen}
          tabIndex={id === (chosen ?? tabs[0]?.id) ? 0 : -1}
          onClick={() => onChoose(id)}
          onKeyDown={(event) => onKeyDown(event, index)}
        >
          {title}
          {count && (
            <span className="count" data-alert={alert}>
              {count}
            </span>
          )}
        </button>
      ))}
    </div>
  );
}
