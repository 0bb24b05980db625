// Inputs that know nothing of the document.
import { Plus } from "lucide-react";
import { useLayoutEffect, useRef, useState, type ComponentProps, type KeyboardEvent } from "react";
import { isName } from "../document/expressions";
import { useWords } from "../i18n";
import { sameJson, type Json } from "../json/json";
import { Button } from "../ui/Button";
import { Fault } from "../ui/Section";
import { kindOf, readLiteral, saysKind, showLiteral } from "./literal";

/** Keeps text as it was typed, for as long as it stands for the present value. */
export function useTyped(value: Json | undefined, shown: string) {
  const [typed, setTyped] = useState<{ text: string; value: Json | undefined }>();
  return [typed && sameJson(typed.value, value) ? typed.text : shown, setTyped] as const;
}

interface LiteralProps {
  label: string;
  value: Json | undefined;
  type?: string;
  placeholder?: string;
  /** What an empty box stands for. */
  empty?: Json;
  onChange: (value: Json | undefined) => void;
  /** Called when the box is left, or on Enter. */
  onDone?: () => void;
  box?: ComponentProps<"textarea">;
}

export function LiteralInput(props: LiteralProps) {
  const { label, value, type, placeholder, empty, onChange, onDone, box } = props;
  const t = useWords();
  const [text, setTyped] = useTyped(value, sameJson(value, empty) ? "" : showLiteral(value, type));
  function onKeyDown(event: KeyboardEvent<HTMLElement>) {
    if (!onDone || event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    onDone();
  }
  return (
    <div className="literal">
      <textarea
        {...box}
        rows={1}
        spellCheck={false}
        aria-label={label}
        placeholder={placeholder}
        value={text}
        onKeyDown={onKeyDown}
        onBlur={onDone}
        onChange={({ target }) => {
          const read = target.value === "" ? empty : readLiteral(target.value, type);
          setTyped({ text: target.value, value: read });
          onChange(read);
        }}
      />
      {text && value !== undefined && !saysKind(type) && (
        <small aria-hidden>{t.kinds[kindOf(value)]}</small>
      )}
    </div>
  );
}

interface NameProps extends Pick<ComponentProps<"input">, "list" | "placeholder" | "autoFocus"> {
  label: string;
  name: string;
  isTaken: (name: string) => boolean;
  /** `byKey` says that Enter ended the name, and the focus is still in the box. */
  onRename: (name: string, byKey: boolean) => void;
  /** It must be a name that a variable can have. */
  isVariable?: boolean;
  /** It may be cleared. */
  optional?: boolean;
}

/** A name that others depend on. It changes when the box is left, and never to one that is taken. */
export function NameInput(props: NameProps) {
  const { label, name, isTaken, onRename, isVariable, optional, ...rest } = props;
  const t = useWords();
  const [typed, setTyped] = useState<string>();
  const trimmed = typed?.trim();
  const wanted = (isVariable ? trimmed?.replace(/\s+/g, "_") : trimmed) ?? name;
  const isNew = wanted !== name && wanted !== "";
  const isBad = isNew && isVariable && !isName(wanted);
  const fault = isBad ? t.variables.badName : isNew && isTaken(wanted) && t.inspector.nameTaken;
  function finish(byKey: boolean) {
    if (wanted !== name && (wanted || optional) && !fault) onRename(wanted, byKey);
    setTyped(undefined);
  }
  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "Enter" && !fault) {
      // The focus may move on to a box where Enter would start a line.
      if (!event.ctrlKey && !event.metaKey) event.preventDefault();
      finish(true);
    }
    if (event.key === "Escape" && typed !== undefined) {
      event.preventDefault();
      setTyped(undefined);
    }
  }
  return (
    <div className="control" data-invalid={Boolean(fault)}>
      <input
        className="mono"
        spellCheck={false}
        autoComplete="off"
        aria-label={label}
        value={typed ?? name}
        onChange={(event) => setTyped(event.target.value)}
        onBlur={() => finish(false)}
        onKeyDown={onKeyDown}
        {...rest}
      />
      <Fault>{fault}</Fault>
    </div>
  );
}

type AdderProps = Pick<NameProps, "label" | "isTaken" | "list" | "isVariable"> & {
  onAdd: (name: string) => void;
};

const boxesAround = (element: HTMLElement | null) => [
  ...(element?.parentElement?.querySelectorAll<HTMLElement>(
    "input:not([type=radio]), textarea, select, .cm-content",
  ) ?? []),
];

/** A button that turns into a box for the name of a new entry. Enter goes on to the entry's value. */
export function Adder({ label, onAdd, ...rest }: AdderProps) {
  const t = useWords();
  const [asking, setAsking] = useState(false);
  const asker = useRef<HTMLDivElement>(null);
  const button = useRef<HTMLButtonElement>(null);
  const boxesBefore = useRef<HTMLElement[]>(null);
  useLayoutEffect(() => {
    const before = boxesBefore.current;
    if (asking || !before) return;
    boxesBefore.current = null;
    const fresh = boxesAround(button.current).filter((box) => !before.includes(box));
    // A box in the row's heading holds the name that was just given.
    (fresh.find((box) => !box.closest("header")) ?? button.current)?.focus();
  }, [asking]);
  if (!asking) {
    return (
      <Button ref={button} look="quiet" icon={Plus} onClick={() => setAsking(true)}>
        {label}
      </Button>
    );
  }
  function add(name: string, byKey: boolean) {
    // After a click elsewhere, the focus belongs to what was clicked.
    if (byKey) boxesBefore.current = boxesAround(asker.current);
    onAdd(name);
    setAsking(false);
  }
  return (
    <div ref={asker} onBlur={() => setAsking(false)}>
      <NameInput
        label={label}
        placeholder={t.inspector.name}
        name=""
        onRename={add}
        autoFocus
        {...rest}
      />
    </div>
  );
}
