import { useId, useMemo, useState, type KeyboardEvent } from "react";
import { isName } from "../document/expressions";
import { useWords } from "../i18n";
import { clip, preview } from "../ui/preview";
import { matching, type Offer } from "./offers";

const MOST_SHOWN = 50;

const keepInView = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });

/** The list of variables under a box, which keeps the focus. `search` opens it, and `close` ends it. */
export function useOfferList(find: () => Offer[], onPick: (name: string) => void) {
  const t = useWords();
  const id = useId();
  const [open, setOpen] = useState<{ offers: Offer[]; query: string; active: number }>();
  const shown = useMemo(
    () =>
      open &&
      matching(open.offers, open.query)
        .filter(({ name }) => name.split(".").every(isName))
        .slice(0, MOST_SHOWN),
    [open],
  );
  const close = () => setOpen(undefined);
  const search = (query: string) =>
    setOpen({ offers: open?.offers ?? find(), query, active: query ? 0 : -1 });
  function pick(name: string) {
    close();
    onPick(name);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (!open || !shown) return;
    const chosen = shown[open.active];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step)
      setOpen({ ...open, active: Math.max(0, Math.min(open.active + step, shown.length - 1)) });
    else if (event.key === "Escape") close();
    else if (event.key === "Enter" && chosen) pick(chosen.name);
    else return;
    event.preventDefault();
  }

  const list = open && shown && (
    // A press must not take the focus, which would close the list before its click.
    <div className="offers" ref={keepInView} onMouseDown={(event) => event.preventDefault()}>
      <ul id={id} role="listbox" aria-label={t.variables.reaching} hidden={!shown.length}>
        {shown.map(({ name, kind, value, from }, i) => (
          <li
            key={name}
            id={`${id}-${i}`}
            role="option"
            aria-selected={i === open.active}
            ref={i === open.active ? keepInView : undefined}
            onClick={() => pick(name)}
          >
            <span className="mono">{name}</span>
            <small>
              {[kind && t.kinds[kind], from && t.variables.from(from)].filter(Boolean).join(" · ")}
            </small>
            {value !== undefined && (
              <samp>{typeof value === "string" && value ? clip(value, 200) : preview(value)}</samp>
            )}
          </li>
        ))}
      </ul>
      {!shown.length && (
        <p className="hint">{open.offers.length ? t.variables.noMatch : t.variables.noneReach}</p>
      )}
    </div>
  );
  const aria = {
    "aria-autocomplete": "list",
    "aria-controls": open && id,
    "aria-activedescendant": open && shown?.[open.active] && `${id}-${open.active}`,
  } as const;
  return { isOpen: open !== undefined, search, close, onKeyDown, list, aria };
}
