import { X } from "lucide-react";
import { useValue } from "../document/store";
import { isComputed, plainName } from "../document/variables";
import { orNothing, replace } from "../fields/collections";
import { ExpressionField, LiteralField } from "../fields/fields";
import { Adder, NameInput } from "../fields/inputs";
import { useWords } from "../i18n";
import { asObject, entries, keys } from "../json/json";
import { renameKey, setIn, type Path } from "../json/path";
import { IconButton } from "../ui/Button";
import { KindPicker } from "./Arguments";
import { convert } from "./bindings";

/** Names that are each given a literal or an expression, as an entry's variables are. */
export function Assignments({ path, addLabel }: { path: Path; addLabel: string }) {
  const t = useWords();
  const mapping = asObject(useValue(path));
  const isTaken = (name: string) => keys(mapping).some((key) => plainName(key) === name);
  const keyFor = (name: string, kind: string) => (kind === "expression" ? `${name}.$` : name);
  return (
    <>
      {entries(mapping).map(([key, value], row) => {
        const name = plainName(key);
        const kind = isComputed(key) ? "expression" : "literal";
        return (
          <div key={row} className="binding">
            <header>
              <NameInput
                label={`${t.inspector.name} ${row + 1}`}
                name={name}
                isTaken={isTaken}
                onRename={(to) => replace(path, renameKey(mapping, key, keyFor(to, kind)))}
              />
              <KindPicker
                name={name}
                kinds={["literal", "expression"]}
                kind={kind}
                onChange={(to) => {
                  const converted = { ...mapping, [key]: convert({ kind, value }, to) };
                  replace(path, renameKey(converted, key, keyFor(name, to)));
                }}
              />
              <IconButton
                icon={X}
                label={t.remove}
                onClick={() => replace(path, orNothing(setIn(mapping, [key], undefined)))}
              />
            </header>
            {kind === "expression" ? (
              <ExpressionField label={name} path={[...path, key]} />
            ) : (
              <LiteralField label={name} path={[...path, key]} empty="" />
            )}
          </div>
        );
      })}
      <Adder label={addLabel} isTaken={isTaken} onAdd={(name) => replace([...path, name], null)} />
    </>
  );
}
