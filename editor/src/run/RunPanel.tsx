import { X } from "lucide-react";
import type { RunState } from "../api/types";
import { reveal } from "../document/store";
import { useWords } from "../i18n";
import { lookUp, splitError } from "../i18n/server";
import { entries, keys, type JsonObject } from "../json/json";
import { Meter } from "../plan/Meter";
import { amountOf } from "../plan/store";
import { Button, IconButton } from "../ui/Button";
import { Fold, Hint, Section } from "../ui/Section";
import { Values } from "../ui/Value";
import { closeRun, steer } from "./commands";
import { spotOf } from "./places";
import { QuestionForms } from "./QuestionForm";
import { RunSetup } from "./RunSetup";
import { budgetStop, isLive, phaseOf, useRun } from "./store";
import { FrameEditor } from "./Variables";

export function RunPanel() {
  const t = useWords().run;
  const run = useRun((now) => now.state);
  const pipeline = useRun((now) => now.trace?.pipeline);
  const starting = useRun((now) => now.starting);
  if (starting) return <Starting />;
  if (!run || !pipeline) {
    return (
      <div className="scroll">
        <RunSetup />
        <Section title={t.meters}>
          <Hint>{t.idleHint}</Hint>
        </Section>
      </div>
    );
  }
  const asking = isLive(run) && run.requests.length > 0;
  const paused = phaseOf(run) === "paused";
  const frame = <Values values={entries(run.vars)} />;
  return (
    <div className="scroll" key={run.id}>
      <Standing run={run} pipeline={pipeline} />
      {asking && <QuestionForms questions={run.requests} pipeline={pipeline} />}
      {paused && <FrameEditor vars={run.vars} />}
      {/* Whoever answers needs to see what the question is about. */}
      {!paused && asking && <Section title={t.variables}>{frame}</Section>}
      <Meters run={run} />
      {keys(run.artifacts).length > 0 && (
        <Section title={t.artifacts}>
          <Values values={entries(run.artifacts)} />
        </Section>
      )}
      {!paused && !asking && (
        <Fold title={t.variables} filled={false}>
          {frame}
        </Fold>
      )}
      <RunSetup />
    </div>
  );
}

function Starting() {
  const t = useWords().run;
  return (
    <section className="section" aria-label={t.status}>
      <div className="row standing">
        <span className="phase" data-phase="queued" role="status">
          {t.starting}
        </span>
      </div>
    </section>
  );
}

function Standing({ run, pipeline }: { run: RunState; pipeline: JsonObject }) {
  const t = useWords();
  const phase = phaseOf(run);
  const stop = budgetStop(run);
  const spot = run.node !== null && spotOf(pipeline, run.path ?? "", run.node);
  return (
    <section className="section" aria-label={t.run.status}>
      <div className="row standing">
        <span className="phase" data-phase={phase} role="status">
          {t.phases[phase]}
        </span>
        {spot && (
          <button type="button" className="link mono" onClick={() => reveal(spot.scope, spot.key)}>
            {run.node}
          </button>
        )}
        <IconButton icon={X} label={t.run.close} onClick={closeRun} />
      </div>
      {run.error && <Failure error={run.error} />}
      {phase === "completed" && keys(run.result).length > 0 && (
        <Values values={entries(run.result)} />
      )}
      {stop && (
        <div className="callout stack">
          <p>{t.run.budgetStop(stop.meter, stop.spent, stop.limit, stop.monthly)}</p>
          <Hint>{run.can_continue ? t.run.canContinue : t.run.cannotContinue}</Hint>
          <Button look="primary" disabled={!run.can_continue} onClick={() => steer("continue")}>
            {t.run.continue}
          </Button>
        </div>
      )}
    </section>
  );
}

function Failure({ error }: { error: string }) {
  const t = useWords();
  return (
    <div className="callout stack">
      <p>{lookUp(t.server.errors, splitError(error).name) ?? t.run.failure}</p>
      <p className="mono">{error}</p>
    </div>
  );
}

const isPeak = (meter: string) => meter.startsWith("peak_");

function Meters({ run }: { run: RunState }) {
  const t = useWords();
  const stop = budgetStop(run);
  const names = [...new Set([...Object.keys(run.limits), ...Object.keys(run.meters)])];
  const stoppedIt = (name: string) => name === stop?.meter || name === `peak_${stop?.meter ?? ""}`;
  const list = (chosen: string[]) => (
    <ul className="meters">
      {chosen.map((name) => (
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
  const peaks = names.filter((name) => isPeak(name) && !stoppedIt(name));
  return (
    <>
      <Section title={t.run.meters} aside={<small>{t.plan.against(run.plan)}</small>}>
        {list(names.filter((name) => !peaks.includes(name)))}
      </Section>
      <Fold title={t.run.peaks} filled={false}>
        {list(peaks)}
      </Fold>
    </>
  );
}
