import { Handle, Position, type NodeProps } from "@xyflow/react";
import { ArrowUpRight } from "lucide-react";
import { memo } from "react";
import { useShallow } from "zustand/shallow";
import { openCalled } from "../document/commands";
import type { GraphNode } from "../document/graph";
import { usesOf } from "../document/uses";
import { useWords } from "../i18n";
import { labelsPorts, portSpans } from "../layout/geometry";
import { inFull } from "../plan/findings";
import { costLine } from "../plan/meters";
import { FindingIcon } from "../plan/Problems";
import { usePlan } from "../plan/store";
import { useReserve, useStage } from "../plan/useReserve";
import { AgentCalls } from "../run/AgentCalls";
import { toggleBreakpoint } from "../run/commands";
import { statusAt, useRun, visitsAt } from "../run/store";
import { NodeIcon } from "../ui/NodeIcon";
import type { CardNode } from "./elements";
import { portName, subtitleOf } from "./summary";
import { useTraced } from "./tracing";

interface Props {
  node: GraphNode;
  place: string;
}

export const Card = memo(
  function Card({ data: { node, place } }: NodeProps<CardNode>) {
    const t = useWords();
    const stage = useStage(node);

    const subtitle = subtitleOf(node, t);
    const status = useRun((run) => statusAt(run, place));
    return (
      <div className="card" data-type={node.type} data-status={status}>
        <Handle type="target" position={Position.Top} isConnectableStart={false} />
        <div className="card-face">
          <NodeIcon type={node.type} stage={stage} />
          <div className="card-text">
            <strong title={node.id}>{node.id}</strong>
            <span title={subtitle}>{subtitle}</span>
            <Spending node={node} place={place} />
          </div>
          {node.type === "subpipeline" && (
            <button
              type="button"
              className="button quiet square nodrag"
              aria-label={t.canvas.openSubpipeline}
              title={t.canvas.openSubpipeline}
              onClick={(event) => {
                event.stopPropagation();
                openCalled(node);
              }}
            >
              <ArrowUpRight size={15} />
            </button>
          )}
        </div>
        <Ports node={node} />
        <Breakpoint id={node.id} />
        <TracedUses node={node} />
        <ProblemMark place={place} />
        {status && <RunTags place={place} />}
        {node.type === "agent" && <AgentCalls place={place} />}
      </div>
    );
  },
  // React Flow also passes the position, which changes on every frame of a drag.
  (before, now) => before.data.node === now.data.node && before.data.place === now.data.place,
);

/** What the node cost in the run on screen, or else what it would reserve. */
function Spending({ node, place }: Props) {
  const t = useWords();
  const reserves = useReserve(node);
  const cost = useRun(({ trace }) => trace?.marks.get(place)?.cost);
  if (cost?.size) {
    return (
      <span className="cost" title={costLine(cost, t)}>
        {costLine(cost, t)}
      </span>
    );
  }
  if (!reserves.length) return null;
  return (
    <span className="reserve" title={reserves.join("\n")}>
      {reserves[0]}
      {reserves.length > 1 && ` (+${reserves.length - 1})`}
    </span>
  );
}

function Ports({ node: { ports } }: Pick<Props, "node">) {
  const t = useWords();
  const spans = portSpans(ports);
  return (
    <div className="ports" data-labelled={labelsPorts(ports)}>
      {ports.map((port, i) => (
        <div key={port.id} style={{ width: `${(spans[i]?.width ?? 1) * 100}%` }}>
          {labelsPorts(ports) && <span title={portName(port, t)}>{portName(port, t)}</span>}
          <Handle type="source" id={port.id} position={Position.Bottom} />
        </div>
      ))}
    </div>
  );
}

function Breakpoint({ id }: { id: string }) {
  const t = useWords();
  const isSet = useRun((run) => run.breakpoints.includes(id));
  return (
    <button
      type="button"
      className="breakpoint nodrag"
      tabIndex={-1}
      aria-pressed={isSet}
      aria-label={t.run.breakpoint}
      title={t.run.breakpoint}
      onClick={(event) => {
        event.stopPropagation();
        toggleBreakpoint(id);
      }}
    />
  );
}

/** What the node does with the variable that is being looked at. */
function TracedUses({ node }: Pick<Props, "node">) {
  const t = useWords().variables;
  const uses = useTraced(
    useShallow((name) =>
      name === null ? [] : usesOf(node.json).filter((use) => use.name === name),
    ),
  );
  if (!uses.length) return null;
  return (
    <div className="uses">
      {Array.from(new Map(uses.map(({ role, name }) => [role, name])), ([role, name]) => (
        <span key={role} data-role={role}>
          {t.does[role](name)}
        </span>
      ))}
    </div>
  );
}

function ProblemMark({ place }: Pick<Props, "place">) {
  const finding = usePlan((plan) => plan.report?.byPlace.get(place)?.[0]);
  if (!finding) return null;
  const text = inFull(finding);
  return (
    <span
      className="problem-mark"
      data-severity={finding.severity}
      role="img"
      aria-label={text}
      title={text}
    >
      <FindingIcon finding={finding} size={12} />
    </span>
  );
}

function RunTags({ place }: Pick<Props, "place">) {
  const t = useWords();
  const [mark, halt] = useRun(
    useShallow((run) => [run.trace?.marks.get(place), run.halts.get(place)] as const),
  );
  const visits = useRun((run) => visitsAt(run, place));
  const isCutShort = useRun(
    (run) => run.state?.status === "stopped" && statusAt(run, place) === "unfinished",
  );
  return (
    <div className="tags">
      {isCutShort && <span data-phase="stopped">{t.run.unfinished}</span>}
      {halt && <span data-phase={halt}>{t.phases[halt]}</span>}
      {!halt && mark?.error !== undefined && (
        <span data-phase="erred" title={mark.error}>
          {t.canvas.erred}
        </span>
      )}
      {visits > 1 && <span>×{t.number(visits)}</span>}
    </div>
  );
}
