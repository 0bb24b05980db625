// The variables of a graph: who writes and reads each, its name and its type.
import { useMemo, useState } from "react";
import { useTracing } from "../canvas/tracing";
import { goToNode } from "../document/commands";
import { graphAt, scopePath, type Scope } from "../document/graph";
import { renameVariable } from "../document/renaming";
import { documentOf, edit, graphOf, useDocument, useValue } from "../document/store";
import { usesOf, type Use } from "../document/uses";
import { variableNames } from "../document/variables";
import { Control, orNothing } from "../fields/fields";
import { NameInput } from "../fields/inputs";
import { retyped } from "../fields/literal";
import { schemaOfType } from "../fields/schema";
import { useWords } from "../i18n";
import { asObject, keys, printJson } from "../json/json";
import { getIn, setIn } from "../json/path";
import { Hint, Section } from "../ui/Section";
import { nameVariable } from "./renames";

const MOST_LISTED = 40;

export function Variables() {
  const t = useWords();
  const document = useDocument(documentOf);
  const scope = useDocument((state) => state.scope);
  const [chosen, setChosen] = useState<string>();
  const [all, setAll] = useState(false);
  const names = useMemo(() => variableNames(document, scope, {}), [document, scope]);
  const open = names.find((name) => name === chosen);
  useTracing(open);
  return (
    <Section title={t.variables.title}>
      <div className="chips choices">
        {names.slice(0, all ? undefined : MOST_LISTED).map((name) => (
          <button
            key={name}
            type="button"
            className="mono"
            aria-pressed={name === open}
            onClick={() => setChosen(name === open ? undefined : name)}
          >
            {name}
          </button>
        ))}
      </div>
      {!all && names.length > MOST_LISTED && (
        <button type="button" className="link" onClick={() => setAll(true)}>
          {t.showAll}
        </button>
      )}
      {open === undefined ? (
        <Hint>{names.length ? t.variables.selectHint : t.variables.none}</Hint>
      ) : (
        <div className="group variable-facts">
          <NameInput
            label={t.variables.name}
            isVariable
            name={open}
            isTaken={(to) => names.includes(to) || !renameVariable(document, scope, [open, to])}
            onRename={(to) => {
              nameVariable(scope, open, to);
              setChosen(to);
            }}
          />
          <TypeField scope={scope} name={open} />
          <Users name={open} role="writes" />
          <Users name={open} role="reads" />
        </div>
      )}
    </Section>
  );
}

function Users({ name, role }: Pick<Use, "name" | "role">) {
  const t = useWords().variables;
  const { nodes } = useDocument(graphOf);
  const users = nodes.filter(({ json }) =>
    usesOf(json).some((use) => use.name === name && use.role === role),
  );
  return (
    <div className="link-field" role="group" aria-label={t.users[role]}>
      <span aria-hidden>{t.users[role]}</span>
      <div className="chips">
        {users.map((node) => (
          <button key={node.key} type="button" className="link" onClick={() => goToNode(node)}>
            {node.id}
          </button>
        ))}
        {!users.length && t.nobody[role]}
      </div>
    </div>
  );
}

const TYPES = ["string", "int", "number", "bool", "list<string>", "list", "map"] as const;

/** The declared type of a variable. One that is not on the list is shown, and edited as JSON. */
export function TypeField({ scope, name }: { scope: Scope; name: string }) {
  const t = useWords().variables;
  const path = [...scopePath(scope), "variables"];
  const declared = asObject(useValue(path));
  const type = keys(declared).includes(name) ? declared[name] : "";
  const value = typeof type === "string" ? type : printJson(type);
  const choose = (to: string) =>
    edit((document) => {
      const typed = setIn(document, path, orNothing(setIn(declared, [name], to || undefined)));
      const entry = graphAt(document, scope).nodes.find((node) => node.type === "entry");
      const place = [...scopePath(scope), "nodes", entry?.index ?? 0, "variables", name];
      const before = entry && getIn(document, place);
      return before === undefined ? typed : setIn(typed, place, retyped(before, schemaOfType(to)));
    });
  return (
    <div className="link-field">
      <span aria-hidden>{t.type}</span>
      <Control path={[...path, name]}>
        <select
          aria-label={t.typeOf(name)}
          value={value}
          onChange={({ target }) => choose(target.value)}
        >
          <option value="">{t.anyType}</option>
          {TYPES.map((option) => (
            <option key={option} value={option}>
              {t.types[option]}
            </option>
          ))}
          {!["", ...TYPES].includes(value) && <option>{value}</option>}
        </select>
      </Control>
    </div>
  );
}
