import { scopePath } from "../document/graph";
import { graphOf, useDocument } from "../document/store";
import { ChoiceField, ObjectField, useIsHeld, useNodeIds } from "../fields/fields";
import { useWords } from "../i18n";
import { asObject, asText, keys } from "../json/json";
import { Fold, Hint, Section } from "../ui/Section";
import { SubpipelineName, Subpipelines } from "./Subpipelines";
import { Variables } from "./Variables";

/** What belongs to the graph as a whole, shown while no one node is selected. */
export function GraphInspector() {
  const t = useWords().inspector;
  const scope = useDocument((state) => state.scope);
  const { json } = useDocument(graphOf);
  const ids = useNodeIds();
  const at = (key: string) => [...scopePath(scope), key];
  const { title, description } = asObject(json.metadata);
  const held = { variables: useIsHeld(at("variables")), types: useIsHeld(at("types")) };
  return (
    <div className="scroll">
      <Section title={scope.length ? t.subpipeline : asText(title) || t.pipeline}>
        {scope.length > 0 && <SubpipelineName label={t.subpipelineName} scope={scope} />}
        {asText(description) && <p>{asText(description)}</p>}
        <Hint>{t.selectHint}</Hint>
      </Section>
      <Variables />
      <Subpipelines scope={scope} />
      <Section title={t.startsAt}>
        <ChoiceField label={t.startsAt} path={at("entry")} options={ids} none={t.entryNode} />
      </Section>
      <Fold title={t.variableTypes} filled={held.variables}>
        <ObjectField label={t.variableTypes} path={at("variables")} />
      </Fold>
      <Fold title={t.namedTypes} filled={held.types || keys(json.types).length > 0}>
        <ObjectField label={t.namedTypes} path={at("types")} />
      </Fold>
    </div>
  );
}
