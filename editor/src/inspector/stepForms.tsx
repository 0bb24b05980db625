// Forms for the nodes that do one thing and go on.
import { ArrowUpRight } from "lucide-react";
import { openCalled } from "../document/commands";
import { calledBy, graphAt, subpipelinesInReach, type GraphNode } from "../document/graph";
import { documentOf, useDocument } from "../document/store";
import { variableNames } from "../document/variables";
import { PairsField } from "../fields/collections";
import * as field from "../fields/fields";
import { VARIABLES } from "../fields/suggestions";
import { prose, useWords } from "../i18n";
import { asList, asText } from "../json/json";
import type { Path } from "../json/path";
import { usePlan } from "../plan/store";
import { useReserve, useStage } from "../plan/useReserve";
import { Button } from "../ui/Button";
import { Fold, Hint, Section } from "../ui/Section";
import { Arguments } from "./Arguments";
import { Assignments } from "./Assignments";
import { Outputs } from "./Outputs";

export interface FormProps {
  node: GraphNode;
  /** The path in the document of one of the node's keys. */
  at: (key: string) => Path;
}

export function EntryForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Section title={t.defaults}>
      <Assignments path={at("variables")} addLabel={t.addVariable} />
    </Section>
  );
}

export function StageForm({ node, at }: FormProps) {
  const words = useWords();
  const t = words.inspector;
  const stage = useStage(node);
  const stages = usePlan((plan) => plan.stages);
  const reserve = useReserve(node);
  return (
    <>
      <Section title={t.stage}>
        <field.ChoiceField label={t.stage} path={at("stage")} options={[...stages.keys()].sort()} />
        {stage && <Hint>{prose(stage.description, words)}</Hint>}
        {reserve.length > 0 && (
          <ul className="chips">
            {reserve.map((line) => (
              <li key={line}>{line}</li>
            ))}
          </ul>
        )}
      </Section>
      <Section title={t.arguments}>
        <Arguments path={at("arguments")} stage={stage} />
      </Section>
      <Section title={t.outputs}>
        <Outputs path={at("outputs")} spec={stage?.outputs ?? []} />
      </Section>
    </>
  );
}

export function Consume({ node, at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Fold title={t.consume} filled={asList(node.json.consume).length > 0}>
      <field.NamesField label={t.consume} path={at("consume")} list={VARIABLES} />
      <Hint>{t.consumeHint}</Hint>
    </Fold>
  );
}

export function WaitForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <>
      <Section title={t.question}>
        <field.Labelled label={t.inputType}>
          <field.TextField label={t.inputType} path={at("input")} required />
        </field.Labelled>
        <field.Labelled label={t.timeout}>
          <field.LiteralField label={t.timeout} path={at("timeout")} placeholder="90s, 15m, 7d" />
        </field.Labelled>
      </Section>
      <Section title={t.answerFields}>
        <Outputs path={at("outputs")} spec={[]} />
      </Section>
    </>
  );
}

export function TerminalForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <>
      <Section title={t.result}>
        <field.ObjectField label={t.result} path={at("result")} />
      </Section>
      <Section title={t.artifacts}>
        <field.NamesField label={t.artifacts} path={at("artifacts")} list={VARIABLES} />
        <Hint>{t.artifactsHint}</Hint>
      </Section>
    </>
  );
}

export function SubpipelineForm({ node, at }: FormProps) {
  const words = useWords();
  const t = words.inspector;
  const document = useDocument(documentOf);
  const scope = useDocument((state) => state.scope);
  const called = calledBy(document, scope, node);
  const inside = called ? graphAt(document, called).nodes : [];
  const artifacts = inside.flatMap(({ json }) => asList(json.artifacts).map(asText));
  const names = [...subpipelinesInReach(document, scope).keys()];
  return (
    <>
      <Section title={t.subpipeline}>
        <field.ChoiceField label={t.subpipeline} path={at("subpipeline_id")} options={names} />
        <Button icon={ArrowUpRight} disabled={!called} onClick={() => openCalled(node)}>
          {words.canvas.openSubpipeline}
        </Button>
      </Section>
      <Section title={t.inputs}>
        <PairsField
          label={t.addInput}
          path={at("inputs")}
          sides={[t.inside, t.here]}
          flows="to"
          keyNames={variableNames(document, called ?? scope, {})}
        />
      </Section>
      <Section title={t.outputs}>
        <PairsField
          label={t.addArtifact}
          path={at("artifact_outputs")}
          sides={[t.here, t.inside]}
          flows="to"
          valueNames={[...new Set(artifacts)]}
        />
        <field.Labelled label={t.resultVariable}>
          <field.VariableField label={t.resultVariable} path={at("result_output")} />
        </field.Labelled>
      </Section>
    </>
  );
}
