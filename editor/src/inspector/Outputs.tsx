import { ArrowRight, X } from "lucide-react";
import type { StageField } from "../api/types";
import { useValue } from "../document/store";
import { isComputed, plainName } from "../document/variables";
import { orNothing, replace } from "../fields/collections";
import { ExpressionField, VariableField } from "../fields/fields";
import { Adder, NameInput } from "../fields/inputs";
import { VARIABLES } from "../fields/suggestions";
import { prose, useWords } from "../i18n";
import { asObject, keys } from "../json/json";
import { renameKey, setIn, type Path } from "../json/path";
import { IconButton } from "../ui/Button";

/** Which fields of a stage's output, or of an answer, are kept, and what is computed from them. */
export function Outputs({ path, spec }: { path: Path; spec: StageField[] }) {
  const t = useWords();
  const mapping = asObject(useValue(path));
  const declared = new Map(spec.filter(({ name }) => name !== "*").map((f) => [f.name, f]));
  const fields = [...new Set([...declared.keys(), ...keys(mapping).filter((k) => !isComputed(k))])];
  const computes = (name: string) => Object.hasOwn(mapping, `${name}.$`);
  const remove = (key: string) => (
    <IconButton
      icon={X}
      label={t.remove}
      onClick={() => replace(path, orNothing(setIn(mapping, [key], undefined)))}
    />
  );
  return (
    <>
      {fields.map((name) => (
        <div key={name} className="pair" data-fixed={declared.has(name)}>
          <span className="mono" title={prose(declared.get(name)?.description ?? name, t)}>
            {name}
          </span>
          <ArrowRight size={13} />
          <VariableField
            label={t.inspector.keepAs(name)}
            path={[...path, name]}
            placeholder={t.inspector.notKept}
            required={!declared.has(name)}
          />
          {!declared.has(name) && remove(name)}
        </div>
      ))}
      {keys(mapping)
        .filter(isComputed)
        .map((key, row) => (
          <div key={row} className="binding">
            <header>
              <NameInput
                label={`${t.inspector.computed} ${row + 1}`}
                name={plainName(key)}
                list={VARIABLES}
                isTaken={computes}
                onRename={(name) => replace(path, renameKey(mapping, key, `${name}.$`))}
              />
              {remove(key)}
            </header>
            <ExpressionField label={plainName(key)} path={[...path, key]} outputs={fields} />
          </div>
        ))}
      {(!declared.size || declared.size < spec.length) && (
        <Adder
          label={t.inspector.addField}
          isTaken={(name) => fields.includes(name)}
          onAdd={(name) => replace(path, setIn(mapping, [name], name))}
        />
      )}
      <Adder
        label={t.inspector.addComputed}
        list={VARIABLES}
        isTaken={computes}
        onAdd={(name) => replace(path, { ...mapping, [`${name}.$`]: "output" })}
      />
    </>
  );
}
