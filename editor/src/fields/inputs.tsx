// Inputs that know nothing of the document.
import { Plus } from "lucide-react";
import { useState, type ComponentProps, type KeyboardEvent } from "react";
import { useWords } from "../i18n";
import { sameJson, type Json } from "../json/json";
import { Button } from "../ui/Button";
import { Fault } from "../ui/Section";
import { kindOf, readLiteral, showLiteral } from "./literal";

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
}

export function LiteralInput(props: LiteralProps) {
  const { label, value, type, placeholder, empty, onChange, onDone } = props;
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
      {value !== undefined && <small aria-hidden>{t.kinds[kindOf(value)]}</small>}
    </div>
  );
}

interface NameProps extends Pick<ComponentProps<"input">, "list" | "placeholder" | "autoFocus"> {
  label: string;
  name: string;
  isTaken: (name: string) => boolean;
  onRename: (name: string) => void;
}

/** A name that others depend on. It changes when the box is left, and never to one that is taken. */
export function NameInput({ label, name, isTaken, onRename, ...rest }: NameProps) {
  const t = useWords();
  const [typed, setTyped] = useState<string>();
  const wanted = typed?.trim() ?? name;
  const taken = wanted !== name && isTaken(wanted);
  function finish() {
    if (wanted && wanted !== name && !taken) onRename(wanted);
    setTyped(undefined);
  }
  return (
    <div className="control" data-invalid={taken}>
      <input
        className="mono"
        spellCheck={false}
        autoComplete="off"
        aria-label={label}
        value={typed ?? name}
        onChange={(event) => setTyped(event.target.value)}
        onBlur={finish}
        onKeyDown={({ key }) => {
          if (key === "Enter" && !taken) finish();
          if (key === "Escape") setTyped(undefined);
        }}
        {...rest}
      />
      <Fault>{taken && t.inspector.nameTaken}</Fault>
    </div>
  );
}

type AdderProps = Pick<NameProps, "label" | "isTaken" | "list"> & { onAdd: (name: string) => void };

/** A button that turns into a box for the name of a new entry. */
export function Adder({ label, onAdd, ...rest }: AdderProps) {
  const t = useWords();
  const [asking, setAsking] = useState(false);
  const [added, setAdded] = useState(false);
  if (!asking) {
    return (
      <Button look="quiet" icon={Plus} autoFocus={added} onClick={() => setAsking(true)}>
        {label}
      </Button>
    );
  }
  function add(name: string) {
    onAdd(name);
    setAdded(true);
    setAsking(false);
  }
  return (
    <div onBlur={() => setAsking(false)}>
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
