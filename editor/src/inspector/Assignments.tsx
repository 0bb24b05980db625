import { X } from "lucide-react";
import { scopeOf } from "../document/graph";
import { documentOf, useDocument, useValue } from "../document/store";
import { plainName } from "../document/uses";
import { orNothing, replace } from "../fields/fields";
import { Adder } from "../fields/inputs";
import { retyped } from "../fields/literal";
import { declaredSchema } from "../fields/offers";
import { resolve } from "../fields/schema";
import { useWords } from "../i18n";
import { asObject, keys } from "../json/json";
import { setIn, type Path } from "../json/path";
import { IconButton } from "../ui/Button";
import { AssignedField } from "./BindingField";
import { TypeField } from "./Variables";
import { WriteField } from "./WriteField";

/** An entry's variables, each with a literal or an expression. */
export function Assignments({ path }: { path: Path }) {
  const t = useWords();
  const document = useDocument(documentOf);
  const mapping = asObject(useValue(path));
  const schemaOf = (name: string) => declaredSchema(document, scopeOf(path), name);
  return (
    <>
      {keys(mapping).map((key, row) => (
        <AssignedField
          key={row}
          holder={path}
          name={plainName(key)}
          label={plainName(key)}
          schema={schemaOf(plainName(key))}
          stays
          title={
            <WriteField
              label={`${t.inspector.name} ${row + 1}`}
              path={[...path, key]}
              name={plainName(key)}
            />
          }
          action={
            <IconButton
              icon={X}
              label={t.remove}
              onClick={() => replace(path, orNothing(setIn(mapping, [key], undefined)))}
            />
          }
        >
          <TypeField scope={scopeOf(path)} name={plainName(key)} />
        </AssignedField>
      ))}
      <Adder
        label={t.inspector.addVariable}
        isVariable
        isTaken={(name) => keys(mapping).map(plainName).includes(name)}
        onAdd={(name) =>
          replace([...path, name], retyped("", resolve(schemaOf(name), schemaOf(name))))
        }
      />
    </>
  );
}
