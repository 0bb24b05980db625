import { ArrowUpRight, X } from "lucide-react";
import { callsOf, sameScope, subpipelineNames } from "../document/calls";
import { scopePath, type Scope } from "../document/graph";
import { documentOf, enterScope, useDocument, useValue } from "../document/store";
import { emptySubpipeline } from "../document/templates";
import { orNothing, replace } from "../fields/fields";
import { Adder, NameInput } from "../fields/inputs";
import { useWords } from "../i18n";
import { asObject, keys } from "../json/json";
import { setIn } from "../json/path";
import { IconButton } from "../ui/Button";
import { Section } from "../ui/Section";
import { nameSubpipeline } from "./renames";

const isTaken = (name: string) => subpipelineNames(documentOf()).has(name);

export function SubpipelineName({ label, scope }: { label: string; scope: Scope }) {
  const rename = (name: string) => nameSubpipeline(scope, name);
  return <NameInput label={label} name={scope.at(-1) ?? ""} isTaken={isTaken} onRename={rename} />;
}

/** The subpipelines that the graph at `scope` holds. */
export function Subpipelines({ scope }: { scope: Scope }) {
  const t = useWords();
  const document = useDocument(documentOf);
  const path = [...scopePath(scope), "subpipelines"];
  const held = asObject(useValue(path));
  return (
    <Section title={t.inspector.subpipelines}>
      {keys(held).map((name, row) => {
        const inner = [...scope, name];
        const caller = callsOf(document, inner).find(
          (call) => !sameScope(call.scope.slice(0, inner.length), inner),
        );
        return (
          <div key={row} className="row named">
            <SubpipelineName label={`${t.inspector.subpipeline} ${row + 1}`} scope={inner} />
            <IconButton
              icon={ArrowUpRight}
              label={t.inspector.open(name)}
              onClick={() => enterScope(inner)}
            />
            <IconButton
              icon={X}
              label={caller ? t.inspector.stillCalled(caller.node.id) : t.remove}
              disabled={caller !== undefined}
              onClick={() => replace(path, orNothing(setIn(held, [name], undefined)))}
            />
          </div>
        );
      })}
      <Adder
        label={t.inspector.addSubpipeline}
        isTaken={isTaken}
        onAdd={(name) => replace([...path, name], emptySubpipeline())}
      />
    </Section>
  );
}
