import { Layers, X } from "lucide-react";
import { scopePath } from "../document/graph";
import { enterScope, graphOf, useDocument } from "../document/store";
import { emptySubpipeline } from "../document/templates";
import { orNothing, replace } from "../fields/collections";
import { ChoiceField, ObjectField, useNodeIds } from "../fields/fields";
import { Adder } from "../fields/inputs";
import { useWords } from "../i18n";
import { asObject, asText, keys } from "../json/json";
import { setIn } from "../json/path";
import { Button, IconButton } from "../ui/Button";
import { Fold, Hint, Section } from "../ui/Section";

/** What belongs to the graph as a whole, shown while no one node is selected. */
export function GraphInspector() {
  const words = useWords();
  const t = words.inspector;
  const scope = useDocument((state) => state.scope);
  const { json } = useDocument(graphOf);
  const ids = useNodeIds();
  const at = (key: string) => [...scopePath(scope), key];
  const { title, description } = asObject(json.metadata);
  const subpipelines = asObject(json.subpipelines);
  return (
    <div className="scroll">
      <Section title={scope.at(-1) ?? (asText(title) || t.pipeline)}>
        {asText(description) && <p>{asText(description)}</p>}
        <Hint>{t.selectHint}</Hint>
      </Section>
      <Section title={t.startsAt}>
        <ChoiceField label={t.startsAt} path={at("entry")} options={ids} none={t.entryNode} />
      </Section>
      <Section title={t.subpipelines}>
        {keys(subpipelines).map((name) => (
          <div key={name} className="row">
            <Button look="quiet" icon={Layers} onClick={() => enterScope([...scope, name])}>
              {name}
            </Button>
            <IconButton
              icon={X}
              label={words.remove}
              onClick={() =>
                replace(at("subpipelines"), orNothing(setIn(subpipelines, [name], undefined)))
              }
            />
          </div>
        ))}
        <Adder
          label={t.addSubpipeline}
          isTaken={(name) => Object.hasOwn(subpipelines, name)}
          onAdd={(name) => replace([...at("subpipelines"), name], emptySubpipeline())}
        />
      </Section>
      <Fold title={t.variableTypes} filled={keys(json.variables).length > 0}>
        <ObjectField label={t.variableTypes} path={at("variables")} />
      </Fold>
      <Fold title={t.namedTypes} filled={keys(json.types).length > 0}>
        <ObjectField label={t.namedTypes} path={at("types")} />
      </Fold>
    </div>
  );
}
