// Fields for the lists and the mappings of a node.
import { ArrowLeft, ArrowRight, ArrowUp, Plus, X } from "lucide-react";
import { useId, type ReactNode } from "react";
import { edit, setValue, useValue } from "../document/store";
import { asMapping } from "../document/uses";
import { useWords } from "../i18n";
import { asList, asText, entries, keys, type Json, type JsonObject } from "../json/json";
import { renameKey, setIn, type Path } from "../json/path";
import { Button, IconButton } from "../ui/Button";
import { Control, type Bound } from "./fields";
import { Adder, NameInput } from "./inputs";
import { Suggestions, VARIABLES } from "./suggestions";

/** A change that is a step of its own in the history, however soon the next one follows. */
export const replace = (path: Path, value: Json | undefined) =>
  edit((document) => setIn(document, path, value));

export const orNothing = (mapping: JsonObject) => (keys(mapping).length ? mapping : undefined);

interface ListProps {
  path: Path;
  title: (position: number) => string;
  addLabel: string;
  blank: Json;
  children: (path: Path) => ReactNode;
}

export function ListField({ path, title, addLabel, blank, children }: ListProps) {
  const t = useWords();
  const items = asList(useValue(path));
  const raise = (i: number) => items.toSpliced(i - 1, 2, ...items.slice(i - 1, i + 1).reverse());
  return (
    <>
      {items.map((_, i) => (
        <div key={i} className="group" role="group" aria-label={title(i + 1)}>
          <header>
            <span>{title(i + 1)}</span>
            {i > 0 && (
              <IconButton icon={ArrowUp} label={t.moveUp} onClick={() => replace(path, raise(i))} />
            )}
            <IconButton
              icon={X}
              label={t.remove}
              onClick={() => replace([...path, i], undefined)}
            />
          </header>
          {children([...path, i])}
        </div>
      ))}
      <Button look="quiet" icon={Plus} onClick={() => replace(path, [...items, blank])}>
        {addLabel}
      </Button>
    </>
  );
}

interface PairsProps extends Bound {
  /** What each side holds, for a screen reader and for the head of its column. */
  sides: [string, string];
  /** Whether the value flows from the key's side, or to it. */
  flows: "from" | "to";
  /** Suggestions for the keys, where they are not this graph's variables. */
  keyNames?: string[];
  valueNames?: string[];
}

/** A mapping from names to names. */
export function PairsField({ label, path, sides, flows, keyNames, valueNames }: PairsProps) {
  const t = useWords();
  const id = useId();
  const mapping = asMapping(useValue(path));
  const isTaken = (name: string) => Object.hasOwn(mapping, name);
  const keyList = keyNames ? `${id}keys` : VARIABLES;
  const Arrow = flows === "from" ? ArrowRight : ArrowLeft;
  return (
    <>
      {keyNames && <Suggestions id={keyList} names={keyNames} />}
      {valueNames && <Suggestions id={`${id}values`} names={valueNames} />}
      {keys(mapping).length > 0 && (
        <div className="pair heads" aria-hidden>
          <span>{sides[0]}</span>
          <span />
          <span>{sides[1]}</span>
        </div>
      )}
      {entries(mapping).map(([key, value], row) => (
        <div key={row} className="pair">
          <NameInput
            label={`${sides[0]} ${row + 1}`}
            name={key}
            list={keyList}
            isTaken={isTaken}
            onRename={(name) => replace(path, renameKey(mapping, key, name))}
          />
          <Arrow size={13} />
          <Control path={[...path, key]}>
            <input
              className="mono"
              spellCheck={false}
              aria-label={`${sides[1]} ${row + 1}`}
              list={valueNames ? `${id}values` : VARIABLES}
              value={asText(value)}
              onChange={(event) => setValue(path, { ...mapping, [key]: event.target.value })}
            />
          </Control>
          <IconButton
            icon={X}
            label={t.remove}
            onClick={() => replace(path, orNothing(setIn(mapping, [key], undefined)))}
          />
        </div>
      ))}
      <Adder
        label={label}
        list={keyList}
        isTaken={isTaken}
        onAdd={(name) => replace(path, setIn(mapping, [name], name))}
      />
    </>
  );
}
