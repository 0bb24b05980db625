// The parts of a run's view that need only its state.
import { Play, RotateCcw } from "lucide-react";
import type { RunState, RunSummary } from "../api/types";
import { useWords } from "../i18n";
import { Meter } from "../plan/Meter";
import { amountOf } from "../plan/store";
import { useMay } from "../shell/session";
import { Action } from "../ui/Action";
import { Hint } from "../ui/Section";
import { Value } from "../ui/Value";
import { budgetStop, failureOf, limitMet, phaseOf, reasonOf } from "./standing";

export function PhaseTag({ run, role }: { run: RunSummary; role?: "status" }) {
  const t = useWords();
  return (
    <span className="phase" data-phase={phaseOf(run)} role={role}>
      {t.phases[phaseOf(run)]}
    </span>
  );
}

interface WhyProps {
  run: RunState;
  goOn: (action: "continue" | "retry") => Promise<unknown>;
}

/** Why the run stands still, and the way on if there is one. */
export function Why({ run, goOn }: WhyProps) {
  const t = useWords();
  const mayEdit = useMay("edit");
  const limit = limitMet(run, t);
  if (limit) {
    return (
      <div className="callout stack" data-severity={run.can_continue ? "warning" : "error"}>
        <p>{limit.cause}</p>
        <p>{limit.remedy}</p>
        {mayEdit && (
          <Action
            look="primary"
            icon={Play}
            disabled={!run.can_continue}
            act={() => goOn("continue")}
          >
            {t.run.continue}
          </Action>
        )}
      </div>
    );
  }
  if (!run.error) return <Hint>{reasonOf(run, t)}</Hint>;
  return (
    <div className="callout stack">
      <p>{failureOf(run.error, t)}</p>
      <div className="mono">
        <Value value={run.error} />
      </div>
      {mayEdit && run.can_retry && (
        <>
          <p>{t.run.retryHint}</p>
          <Action look="primary" icon={RotateCcw} act={() => goOn("retry")}>
            {t.run.retry}
          </Action>
        </>
      )}
    </div>
  );
}

const isPeak = (meter: string) => meter.startsWith("peak_");

/** Spent against allowed. A gauge is listed with the `peaks`, unless it stopped the run. */
export function RunMeters({ run, peaks = false }: { run: RunState; peaks?: boolean }) {
  const stop = budgetStop(run);
  // A quota or the credit is no limit of the run's own.
  const stoppedIt = (name: string) =>
    stop?.scope === "" && [stop.meter, `peak_${stop.meter}`].includes(name);
  const names = [...new Set([...Object.keys(run.limits), ...Object.keys(run.meters)])];
  return (
    <ul className="meters">
      {names
        .filter((name) => peaks === (isPeak(name) && !stoppedIt(name)))
        .map((name) => (
          <Meter
            key={name}
            name={name}
            spent={amountOf(run.meters, name) ?? 0}
            limit={amountOf(run.limits, name)}
            // A gauge at its limit is not used up: it falls again.
            tone={stoppedIt(name) ? "exceeded" : isPeak(name) ? "calm" : undefined}
          />
        ))}
    </ul>
  );
}
