import { NodeToolbar, Position } from "@xyflow/react";
import { ChevronDown, ChevronUp } from "lucide-react";
import { useState } from "react";
import { useWords } from "../i18n";
import { costLine } from "../plan/meters";
import { Button } from "../ui/Button";
import { Value } from "../ui/Value";
import { useTrace } from "./store";
import type { Step } from "./trace";

const BATCH = 50;

/** What the agent at `place` did in the run on screen. It opens under the agent's card. */
export function AgentCalls({ place }: { place: string }) {
  const t = useWords();
  const trace = useTrace();
  const [room, setRoom] = useState(0);
  // An approval is a visit of its own, and its call's status tells of it.
  const calls = trace?.calls.get(place)?.filter(({ spot, tool }) => tool ?? !spot.call?.tool) ?? [];
  if (!calls.length) return null;
  const tools = calls.filter(({ tool }) => tool).length;
  return (
    <>
      <button
        type="button"
        className="agent-summary nodrag"
        aria-expanded={room > 0}
        onClick={(event) => {
          event.stopPropagation();
          setRoom(room ? 0 : BATCH);
        }}
      >
        {t.calls.summary(calls.length - tools, tools)}
        {room ? <ChevronUp size={12} /> : <ChevronDown size={12} />}
      </button>
      <NodeToolbar isVisible={room > 0} position={Position.Bottom} offset={16}>
        <section
          className="agent-calls nowheel nopan nodrag"
          aria-label={t.calls.label}
          onClick={(event) => event.stopPropagation()}
        >
          {calls.slice(0, room).map((step) => (
            <Call key={step.path} step={step} said={trace?.texts.get(step.path)} />
          ))}
          {calls.length > room && (
            <Button onClick={() => setRoom(room + BATCH)}>{t.showMore}</Button>
          )}
        </section>
      </NodeToolbar>
    </>
  );
}

function Call({ step: { spot, tool, cost, error }, said }: { step: Step; said?: string }) {
  const t = useWords();
  const { turn = 1, tool: name } = spot.call ?? {};
  const status = tool?.status === "declined" || tool?.status === "failed" ? tool.status : undefined;
  return (
    <details data-tool={Boolean(tool)}>
      <summary title={costLine(cost, t)}>
        <b>{name ?? t.calls.turn(turn)}</b>{" "}
        {(status ?? error) && <span className="fault">{t.calls[status ?? "failed"]} </span>}
        <small>{costLine(cost, t)}</small>
      </summary>
      {tool ? (
        <>
          <small>{t.calls.given}</small>
          <Value value={tool.arguments} />
          <small>{t.calls.returned}</small>
          <Value value={tool.result ?? "…"} />
        </>
      ) : (
        <Value value={error ?? said ?? "—"} />
      )}
    </details>
  );
}
