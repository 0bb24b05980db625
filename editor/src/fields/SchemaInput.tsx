// The form for one value, chosen by its JSON Schema. It knows nothing of the document.
import { Plus, X } from "lucide-react";
import { useState } from "react";
import { useWords } from "../i18n";
import { asList, asObject, asText, entries, isObject, keys, objectOf } from "../json/json";
import { printJson, sameJson, type Json, type JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";
import { Button, IconButton } from "../ui/Button";
import { Fault, Hint } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { LiteralInput } from "./inputs";
import { showLiteral } from "./literal";
import { boundsOf, choicesOf, ownMisfit, resolve } from "./schema";

export interface SchemaProps {
  label: string;
  schema: Json | undefined;
  value: Json | undefined;
  /** Text that does not fit is handed over too, and is marked, so that nothing typed is lost. */
  onChange: (value: Json | undefined) => void;
  placeholder?: string;
  /** What an empty box stands for. */
  empty?: Json;
  /** A bool is asked as Yes or No with neither chosen, where a switch would suggest an answer. */
  ask?: boolean;
  /** The schema that this one is a part of, and that its references start from. */
  root?: Json;
}
type Resolved = SchemaProps & { schema: JsonObject; root: Json };

/** Anything else is typed into one box. */
export function controlFor(schema: JsonObject, value: Json | undefined) {
  const isBlank = value == null || value === "";
  if (choicesOf(schema).length) return Choice;
  if (schema.type === "boolean" && (isBlank || typeof value === "boolean")) return Switch;
  if (keys(schema.properties).length && (isBlank || isObject(value))) return Members;
  return keys(schema.items).length && (isBlank || Array.isArray(value)) ? Items : undefined;
}

export function SchemaInput(props: SchemaProps) {
  const t = useWords();
  const root = props.root ?? props.schema ?? {};
  const schema = resolve(props.schema, root);
  const { value, empty } = props;
  const fault = sameJson(value, empty) ? undefined : ownMisfit(value, schema, t);
  // Once a box is in use it stays, though what is typed may come to fit another control.
  const [typing, setTyping] = useState(false);
  const control = typing ? undefined : controlFor(schema, value);
  const all = { ...props, schema, root };
  return (
    <div className="control" data-invalid={fault !== undefined} onBlur={() => setTyping(false)}>
      {control === Choice && <Choice {...all} />}
      {control === Switch && <Switch {...all} />}
      {control === Members && <Members {...all} nested={props.root !== undefined} />}
      {control === Items && <Items {...all} />}
      {!control && (
        <LiteralInput
          label={props.label}
          type={asText(schema.type)}
          placeholder={props.placeholder ?? showLiteral(schema.default)}
          empty={empty}
          value={value}
          onChange={(typed) => {
            setTyping(true);
            props.onChange(typed);
          }}
        />
      )}
      {fault ? <Fault>{fault}</Fault> : <Hint>{boundsOf(schema, t)}</Hint>}
    </div>
  );
}

const captionOf = (choice: Json) =>
  typeof choice === "string" && choice.trim() ? choice : printJson(choice);

function Choice({ label, schema, value, onChange, placeholder, empty }: Resolved) {
  const t = useWords().schema;
  const choices = [...choicesOf(schema)];
  // A value that is no longer on offer stays visible, to be put right.
  const isListed = (known: Json | undefined) => sameJson(known, value);
  if (value !== undefined && ![empty, ...choices].some(isListed)) choices.push(value);
  const fallback = placeholder || showLiteral(schema.default);
  return (
    <select
      aria-label={label}
      value={choices.findIndex(isListed)}
      onChange={({ target }) => onChange(target.value === "-1" ? empty : choices[+target.value])}
    >
      <option value={-1}>{fallback ? t.byDefault(fallback) : t.notChosen}</option>
      {choices.map((choice, i) => (
        <option key={i} value={i}>
          {captionOf(choice)}
        </option>
      ))}
    </select>
  );
}

function Switch({ label, schema, value, onChange, ask, empty }: Resolved) {
  const t = useWords();
  if (ask) {
    const options = [true, false].map((value) => ({ value, title: value ? t.yes : t.no }));
    return <Segments<Json> label={label} options={options} value={value} onChange={onChange} />;
  }
  const isSet = typeof value === "boolean";
  const state = isSet ? value : schema.default;
  const said = state ? t.yes : t.no;
  return (
    <div className="row">
      <label className="check">
        <input
          type="checkbox"
          role="switch"
          aria-label={label}
          checked={state === true}
          onChange={({ target }) => onChange(target.checked)}
        />
        {isSet ? said : state == null ? t.schema.notChosen : t.schema.byDefault(said)}
      </label>
      {isSet && (
        <IconButton icon={X} label={t.schema.clear(label)} onClick={() => onChange(empty)} />
      )}
    </div>
  );
}

function Members(props: Resolved & { nested?: boolean }) {
  const { label, schema, value, onChange, root, ask, nested, empty } = props;
  const t = useWords();
  // A key that is cleared and typed again comes back in its place.
  const [order] = useState(() => keys(value));
  // Inner objects open on demand, since a type may hold itself.
  const [opened, setOpened] = useState(!nested || isObject(value));
  if (!opened && !isObject(value)) {
    return (
      <Button look="quiet" icon={Plus} onClick={() => setOpened(true)}>
        {t.schema.fillIn(label)}
      </Button>
    );
  }
  function change(key: string, member: Json | undefined) {
    const place = ([name]: [string, Json]) =>
      (order.includes(name) ? order : [...order, name]).indexOf(name);
    const pairs = entries(setIn(asObject(value), [key], member));
    setOpened(true);
    onChange(pairs.length ? objectOf(pairs.sort((a, b) => place(a) - place(b))) : empty);
  }
  return (
    <div className="members" role="group" aria-label={label}>
      {[...new Set([...keys(schema.properties), ...keys(value)])].map((key) => {
        const member = asObject(getIn(schema.properties, [key]));
        return (
          <div key={key} className="field">
            <span aria-hidden>
              {key}
              {!asList(schema.required).includes(key) && ` · ${t.inspector.optional}`}
            </span>
            <SchemaInput
              {...{ root, ask }}
              label={key}
              schema={member}
              value={getIn(asObject(value), [key])}
              onChange={(changed) => change(key, changed)}
            />
            <Hint>{asText(member.description)}</Hint>
          </div>
        );
      })}
    </div>
  );
}

function Items({ label, schema, value, onChange, root, ask }: Resolved) {
  const t = useWords();
  const items = asList(value);
  const blank = keys(resolve(schema.items, root).properties).length ? {} : "";
  return (
    <div className="members" role="group" aria-label={label}>
      {items.map((item, i) => (
        <div key={i} className="member">
          <SchemaInput
            {...{ root, ask }}
            label={`${label} ${i + 1}`}
            schema={schema.items}
            value={item}
            empty={blank}
            onChange={(changed) => onChange(items.with(i, changed === undefined ? blank : changed))}
          />
          <IconButton icon={X} label={t.remove} onClick={() => onChange(items.toSpliced(i, 1))} />
        </div>
      ))}
      <Button
        look="quiet"
        icon={Plus}
        disabled={items.length >= Number(schema.maxItems ?? Infinity)}
        onClick={() => onChange([...items, blank])}
      >
        {t.schema.addItem}
      </Button>
    </div>
  );
}
