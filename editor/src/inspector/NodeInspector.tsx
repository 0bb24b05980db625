import { CircleDot } from "lucide-react";
import type { ComponentType } from "react";
import { typeName } from "../canvas/summary";
import { isNodeType, placeOf, scopePath, type GraphNode, type NodeType } from "../document/graph";
import { graphOf, useDocument } from "../document/store";
import { LinkField } from "../fields/fields";
import { NameInput } from "../fields/inputs";
import { useWords } from "../i18n";
import { keys } from "../json/json";
import { FindingLine } from "../plan/Problems";
import { usePlan } from "../plan/store";
import { useStage } from "../plan/useReserve";
import { toggleBreakpoint } from "../run/commands";
import { useRun } from "../run/store";
import { keyLabel, SHORTCUTS } from "../shell/shortcuts";
import { IconButton } from "../ui/Button";
import { NodeIcon } from "../ui/NodeIcon";
import { Fold, Hint, Section } from "../ui/Section";
import { AgentForm } from "./AgentForm";
import { Budget } from "./Budget";
import * as flow from "./flowForms";
import { Pairs } from "./Pairs";
import { giveId } from "./renames";
import { SleepForm } from "./SleepForm";
import * as step from "./stepForms";

type Form = ComponentType<step.FormProps>;

const FORMS: Record<NodeType, Form[]> = {
  entry: [step.EntryForm, Links],
  stage: [step.StageForm, Links, flow.Retry, step.Consume],
  agent: [AgentForm, Budget, Links, flow.Retry],
  condition: [flow.ConditionForm, Links],
  switch: [flow.SwitchForm, Links],
  parallel: [flow.ParallelForm, Links, flow.Retry],
  map: [flow.MapForm, Links, flow.Retry],
  try: [flow.TryForm, Links, Budget, flow.Retry],
  subpipeline: [step.SubpipelineForm, Links, flow.Retry],
  wait: [step.WaitForm, Links],
  sleep: [SleepForm, Links],
  terminal: [step.TerminalForm],
};

export function NodeInspector({ node }: { node: GraphNode }) {
  const t = useWords();
  const scope = useDocument((state) => state.scope);
  const findings = usePlan((plan) => plan.report?.byPlace.get(placeOf(scope, node.key)));
  const at = (key: string) => [...scopePath(scope), "nodes", node.index, key];
  const forms = isNodeType(node.type) ? [...FORMS[node.type], Expose] : [];
  return (
    <>
      <div className="scroll">
        <Heading node={node} />
        {forms.map((Form, i) => (
          <Form key={i} node={node} at={at} />
        ))}
      </div>
      {findings && (
        <ul className="node-problems" aria-label={t.inspector.problems}>
          {findings.map((finding, i) => (
            <li key={i}>
              <FindingLine finding={finding} />
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

function Heading({ node }: { node: GraphNode }) {
  const t = useWords();
  const hasBreakpoint = useRun((run) => run.breakpoints.includes(node.id));
  const about = isNodeType(node.type) && node.type !== "stage" && t.types[node.type].about;
  return (
    <div className="section">
      <div className="node-heading" title={typeName(node.type, t)}>
        <NodeIcon type={node.type} stage={useStage(node)} />
        <NameInput
          label={t.inspector.nodeId}
          name={node.id}
          isTaken={(id) => graphOf().byId.has(id)}
          onRename={(id) => giveId(node, id)}
        />
        <IconButton
          icon={CircleDot}
          label={t.run.breakpoint}
          shortcut={keyLabel(SHORTCUTS.breakpoint)}
          aria-pressed={hasBreakpoint}
          onClick={() => toggleBreakpoint(node.id)}
        />
      </div>
      {about && <Hint>{about}</Hint>}
    </div>
  );
}

/** The links that the node holds itself. Those of cases, branches and handlers stand with them. */
function Links({ node, at }: step.FormProps) {
  const t = useWords();
  return (
    <Section title={t.inspector.links}>
      {node.ports
        .filter(({ path, kind }) => path.length === 1 && kind !== "spare")
        .map(({ kind }) => (
          <LinkField key={kind} label={t.ports[kind]} path={at(kind)} />
        ))}
    </Section>
  );
}

function Expose({ node, at }: step.FormProps) {
  const t = useWords().inspector;
  return (
    <Fold title={t.expose} filled={keys(node.json.expose).length > 0}>
      <Pairs
        label={t.addVariable}
        path={at("expose")}
        sides={[
          { title: t.from, holds: "read" },
          { title: t.to, holds: "written" },
        ]}
        moment="leave"
      />
    </Fold>
  );
}
