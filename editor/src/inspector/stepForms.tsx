// Forms for the nodes that do one thing and go on.
import { ArrowUpRight, Eraser } from "lucide-react";
import type { Stage } from "../api/types";
import { openCalled } from "../document/commands";
import { calledBy, graphAt, subpipelinesInReach, type GraphNode } from "../document/graph";
import { documentOf, useDocument } from "../document/store";
import { isComputed, usesOf } from "../document/uses";
import { variableNames } from "../document/variables";
import { DurationField } from "../fields/DurationField";
import * as field from "../fields/fields";
import { VariablesField } from "../fields/VariablePicker";
import { prose, useWords } from "../i18n";
import { asList, asText, entries, keys, objectOf, type JsonObject } from "../json/json";
import { setIn, type Path } from "../json/path";
import { usePlan } from "../plan/store";
import { useReserve, useStage } from "../plan/useReserve";
import { Button } from "../ui/Button";
import { Fold, Hint, Section } from "../ui/Section";
import { Arguments, lacks } from "./Arguments";
import { Assignments } from "./Assignments";
import { NodeText } from "./BindingField";
import { bind, boundNames } from "./bindings";
import { Outputs } from "./Outputs";
import { Pairs } from "./Pairs";
import { nameVariable } from "./renames";
import { SubpipelineName } from "./Subpipelines";
import { WriteField } from "./WriteField";

export interface FormProps {
  node: GraphNode;
  /** The path in the document of one of the node's keys. */
  at: (key: string) => Path;
}

export function EntryForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <Section title={t.defaults}>
      <Assignments path={at("variables")} />
    </Section>
  );
}

/** The bindings that `stage` has no place for, as after a change of stage, and the node without them. */
function leftovers(node: JsonObject, stage: Stage | undefined) {
  const args = boundNames(node.arguments).filter((name) => lacks(stage?.arguments, name));
  const outputs = keys(node.outputs).filter(
    (key) => !isComputed(key) && lacks(stage?.outputs, key),
  );
  const kept = objectOf(entries(node.outputs).filter(([key]) => !outputs.includes(key)));
  const bound = args.reduce((rest, name) => bind(rest, name, undefined), node.arguments);
  const without = setIn(setIn(node, ["arguments"], bound), ["outputs"], field.orNothing(kept));
  return { names: [...args, ...outputs], without };
}

export function StageForm({ node, at }: FormProps) {
  const words = useWords();
  const t = words.inspector;
  const stage = useStage(node);
  const stages = usePlan((plan) => plan.stages);
  const reserve = useReserve(node);
  const { names, without } = leftovers(node.json, stage);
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
        {names.length > 0 && (
          <>
            <p className="fault">{t.leftovers(names.join(", "))}</p>
            <Button icon={Eraser} onClick={() => field.replace(at("").slice(0, -1), without)}>
              {t.removeLeftovers}
            </Button>
          </>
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
      <VariablesField label={t.consume} path={at("consume")} moment="leave" />
      <Hint>{t.consumeHint}</Hint>
    </Fold>
  );
}

export function WaitForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <>
      <Section title={t.question}>
        <NodeText label={t.prompt} path={at("prompt")} placeholder={t.promptExample} />
        <field.Labelled label={t.show}>
          <VariablesField label={t.show} path={at("show")} />
        </field.Labelled>
        <field.Labelled label={t.timeout}>
          <DurationField label={t.timeout} path={at("timeout")} />
        </field.Labelled>
        <field.Labelled label={t.inputType}>
          <field.TextField label={t.inputType} path={at("input")} required />
        </field.Labelled>
      </Section>
      <Section title={t.answerFields}>
        <Outputs path={at("outputs")} spec={[]} asked />
      </Section>
    </>
  );
}

export function TerminalForm({ at }: FormProps) {
  const t = useWords().inspector;
  return (
    <>
      <Section title={t.artifacts}>
        <VariablesField label={t.artifacts} path={at("artifacts")} />
        <Hint>{t.artifactsHint}</Hint>
      </Section>
      <Section title={t.result}>
        <field.ObjectField label={t.result} path={at("result")} />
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
  const used = inside.flatMap(({ json }) => usesOf(json).map(({ name }) => name));
  const innerNames = [
    ...new Set([...used, ...(called ? variableNames(document, called, {}) : [])]),
  ];
  const inner = { title: t.inside, holds: "inner" } as const;

  /** A name that the subpipeline already has is picked, and any other is a new name for the input. */
  function renameInput(from: string, to: string) {
    if (!called || innerNames.includes(to)) return false;
    nameVariable(called, from, to);
    return true;
  }

  return (
    <>
      <Section title={t.subpipeline}>
        <field.ChoiceField
          label={t.subpipeline}
          path={at("subpipeline_id")}
          options={[...subpipelinesInReach(document, scope).keys()]}
        />
        {called && (
          <field.Labelled label={t.subpipelineName}>
            <SubpipelineName label={t.subpipelineName} scope={called} />
          </field.Labelled>
        )}
        <Button icon={ArrowUpRight} disabled={!called} onClick={() => openCalled(node)}>
          {words.canvas.openSubpipeline}
        </Button>
      </Section>
      <Section title={t.inputs}>
        <Pairs
          label={t.addInput}
          path={at("inputs")}
          sides={[inner, { title: t.here, holds: "read" }]}
          innerNames={innerNames}
          renameInner={renameInput}
        />
      </Section>
      <Section title={t.outputs}>
        <Pairs
          label={t.addArtifact}
          path={at("artifact_outputs")}
          sides={[{ title: t.here, holds: "written" }, inner]}
          innerNames={[...new Set(artifacts)]}
        />
        <field.Labelled label={t.resultVariable}>
          <WriteField label={t.resultVariable} path={at("result_output")} optional />
        </field.Labelled>
      </Section>
    </>
  );
}
