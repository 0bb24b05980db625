// Boxes that name variables to read.
import { X } from "lucide-react";
import { useState } from "react";
import { useTracing } from "../canvas/tracing";
import { isName } from "../document/expressions";
import { useValue } from "../document/store";
import type { Moment } from "../document/uses";
import { useWords } from "../i18n";
import { asList, asText } from "../json/json";
import { Fault } from "../ui/Section";
import { Control, replace, type Bound } from "./fields";
import { offersAt } from "./offers";
import { useOfferList } from "./useOfferList";

interface Props extends Bound {
  value: string;
  onChange: (name: string) => void;
  /** The name is handed over when it is picked or left, and not at each key. */
  whenDone?: boolean;
  /** Takes the fields of a variable too, such as `ticket.subject`. */
  fields?: boolean;
  moment?: Moment;
  except?: readonly string[];
  placeholder?: string;
}

/** One of the variables that reach the node at `path`. Any other name can be typed. */
export function VariablePicker(props: Props) {
  const { label, path, value, onChange, whenDone, fields, moment, except = [] } = props;
  const t = useWords();
  // What is typed and not handed over. It gives way to a value that comes from outside.
  const [held, setHeld] = useState<{ text: string; over: string }>();
  const [focused, setFocused] = useState(false);
  const typed = held?.over === value ? held.text : undefined;
  const isValid = (text: string) =>
    !text || ((fields ? text.split(".") : [text]).every(isName) && !except.includes(text));
  function finish(name: string | undefined) {
    setHeld(undefined);
    if (name !== undefined && name !== value && isValid(name)) onChange(name);
  }
  const find = () => offersAt(path, moment).filter(({ name }) => !except.includes(name));
  const offers = useOfferList(find, finish);
  useTracing(focused ? value.split(".")[0] : undefined);
  const isWrong = typed !== undefined && !isValid(typed.replace(/\.$/, ""));
  return (
    <div className="picker">
      <input
        className="mono"
        role="combobox"
        spellCheck={false}
        autoComplete="off"
        aria-label={label}
        aria-expanded={offers.isOpen}
        {...offers.aria}
        placeholder={props.placeholder ?? t.variables.pick}
        value={typed ?? value}
        onClick={() => offers.search("")}
        onChange={({ target }) => {
          const text = target.value.replaceAll(" ", "_");
          offers.search(fields ? text : text.replaceAll(".", " "));
          if (whenDone || !isValid(text)) setHeld({ text, over: value });
          else finish(text);
        }}
        onKeyDown={(event) => {
          offers.onKeyDown(event);
          if (event.defaultPrevented) return;
          if (event.key === "ArrowDown") offers.search("");
          if (event.key !== "Enter") return;
          offers.close();
          finish(typed);
        }}
        onFocus={() => setFocused(true)}
        onBlur={() => {
          setFocused(false);
          offers.close();
          finish(typed);
        }}
      />
      {isWrong ? (
        <Fault>{except.includes(typed) ? t.inspector.nameTaken : t.variables.badName}</Fault>
      ) : (
        offers.list
      )}
    </div>
  );
}

/** A list of variables, each picked once. */
export function VariablesField({ label, path, moment }: Bound & { moment?: Moment }) {
  const t = useWords();
  const names = asList(useValue(path));
  const without = (i: number) => (names.length > 1 ? names.toSpliced(i, 1) : undefined);
  return (
    <Control path={path}>
      <ul className="chips removable">
        {names.map(asText).map((name, i) => (
          <li key={i} className="mono">
            {name}
            <button
              type="button"
              aria-label={t.variables.remove(name)}
              onClick={() => replace(path, without(i))}
            >
              <X size={12} />
            </button>
          </li>
        ))}
      </ul>
      <VariablePicker
        {...{ label, path, moment }}
        whenDone
        value=""
        except={names.map(asText)}
        placeholder={t.inspector.addVariable}
        onChange={(name) => replace(path, [...names, name])}
      />
    </Control>
  );
}
