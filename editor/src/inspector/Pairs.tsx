import { ArrowLeft, ArrowRight, X } from "lucide-react";
import { useId } from "react";
import { typeInto, useValue } from "../document/store";
import { asMapping, inFormOf, setEntry, type Moment } from "../document/uses";
import { Control, replace, type Bound } from "../fields/fields";
import { Adder, NameInput } from "../fields/inputs";
import { Suggestions } from "../fields/suggestions";
import { VariablePicker } from "../fields/VariablePicker";
import { useWords } from "../i18n";
import { asText, entries, keys, type JsonObject } from "../json/json";
import { renameKey, setIn, toPointer } from "../json/path";
import { IconButton } from "../ui/Button";
import { WriteField } from "./WriteField";

/** One side of a mapping: a variable that is read or written here, or one of the called graph's. */
interface Side {
  title: string;
  holds: "read" | "written" | "inner";
}

interface Props extends Bound {
  sides: [key: Side, value: Side];
  moment?: Moment;
  innerNames?: string[];
  /** Offers to rename a key inside the called graph too. Says whether it did. */
  renameInner?: (from: string, to: string) => boolean;
}

/** A mapping from names to names. */
export function Pairs({ label, path, sides, moment, innerNames = [], renameInner }: Props) {
  const t = useWords();
  const list = useId();
  const written = useValue(path);
  const mapping = asMapping(written);
  const write = (next: JsonObject) =>
    replace(path, keys(next).length ? inFormOf(written, next) : undefined);
  const add = (name: string) => write(setIn(mapping, [name], name));
  const Arrow = sides[0].holds === "read" ? ArrowRight : ArrowLeft;

  function box(side: 0 | 1, key: string, row: number) {
    const { title, holds } = sides[side];
    const name = side ? asText(mapping[key]) : key;
    const common = { label: `${title} ${row + 1}`, path: [...path, key] };
    const others = side ? [] : keys(mapping).filter((other) => other !== key);
    function change(to: string) {
      if (side) typeInto(toPointer(common.path), (whole) => setEntry(whole, common.path, to));
      else if (to && !renameInner?.(key, to)) write(renameKey(mapping, key, to));
    }
    if (holds === "written") return <WriteField {...common} name={name} />;
    return (
      <Control path={common.path}>
        {holds === "read" ? (
          <VariablePicker
            {...common}
            moment={moment}
            whenDone={!side}
            except={others}
            value={name}
            onChange={change}
          />
        ) : (
          <NameInput
            label={common.label}
            isVariable
            list={list}
            name={name}
            isTaken={(to) => others.includes(to)}
            onRename={change}
          />
        )}
      </Control>
    );
  }

  return (
    <>
      <Suggestions id={list} names={innerNames} />
      {keys(mapping).length > 0 && (
        <div className="pair heads" aria-hidden>
          <span>{sides[0].title}</span>
          <span />
          <span>{sides[1].title}</span>
        </div>
      )}
      {entries(mapping).map(([key], row) => (
        <div key={row} className="pair">
          {box(0, key, row)}
          <Arrow size={13} />
          {box(1, key, row)}
          <IconButton
            icon={X}
            label={t.remove}
            onClick={() => write(setIn(mapping, [key], undefined))}
          />
        </div>
      ))}
      {sides.some(({ holds }) => holds === "read") ? (
        <VariablePicker
          {...{ label, path, moment }}
          whenDone
          placeholder={label}
          except={keys(mapping)}
          value=""
          onChange={add}
        />
      ) : (
        <Adder
          label={label}
          isVariable
          list={list}
          isTaken={(name) => Object.hasOwn(mapping, name)}
          onAdd={add}
        />
      )}
    </>
  );
}
