import { ArrowRight, X } from "lucide-react";
import { Fragment } from "react";
import type { StageField } from "../api/types";
import { scopeOf } from "../document/graph";
import { useValue } from "../document/store";
import { isComputed, plainName } from "../document/uses";
import { ExpressionField, orNothing, replace } from "../fields/fields";
import { Adder } from "../fields/inputs";
import { VARIABLES } from "../fields/suggestions";
import { prose, useWords } from "../i18n";
import { asObject, asText, keys } from "../json/json";
import { setIn, type Path } from "../json/path";
import { IconButton } from "../ui/Button";
import { Fault } from "../ui/Section";
import { lacks } from "./Arguments";
import { TypeField } from "./Variables";
import { WriteField } from "./WriteField";

interface Props {
  path: Path;
  spec: StageField[];
  /** The fields are an answer's, and the type of each one's variable decides how it is asked. */
  asked?: boolean;
}

/** Which fields of a stage's output, or of an answer, are kept, and what is computed from them. */
export function Outputs({ path, spec, asked }: Props) {
  const t = useWords();
  const mapping = asObject(useValue(path));
  const declared = new Map(spec.filter(({ name }) => name !== "*").map((f) => [f.name, f]));
  const fields = [...new Set([...declared.keys(), ...keys(mapping).filter((k) => !isComputed(k))])];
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
        <Fragment key={name}>
          <div className="pair" data-fixed={declared.has(name)}>
            <span className="mono" title={prose(declared.get(name)?.description ?? name, t)}>
              {name}
            </span>
            <ArrowRight size={13} />
            <WriteField
              label={t.inspector.keepAs(name)}
              path={[...path, name]}
              placeholder={t.inspector.notKept}
              optional={declared.has(name)}
            />
            {!declared.has(name) && remove(name)}
          </div>
          {asked && <TypeField scope={scopeOf(path)} name={asText(mapping[name])} />}
          <Fault>{lacks(spec, name) && t.inspector.notAnOutput}</Fault>
        </Fragment>
      ))}
      {keys(mapping)
        .filter(isComputed)
        .map((key, row) => (
          <div key={row} className="binding">
            <header>
              <WriteField
                label={`${t.inspector.computed} ${row + 1}`}
                path={[...path, key]}
                name={plainName(key)}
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
          onAdd={(name) => replace([...path, name], name.replace(/\P{XID_Continue}/gu, "_"))}
        />
      )}
      <Adder
        label={t.inspector.addComputed}
        list={VARIABLES}
        isVariable
        isTaken={(name) => Object.hasOwn(mapping, `${name}.$`)}
        onAdd={(name) => replace([...path, `${name}.$`], "output")}
      />
    </>
  );
}
