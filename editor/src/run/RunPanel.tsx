import { X } from "lucide-react";
import type { RunState } from "../api/types";
import { reveal } from "../document/store";
import { useWords } from "../i18n";
import { entries, keys, type JsonObject } from "../json/json";
import { Answer, QuestionForms } from "../questions/QuestionForms";
import { useMay } from "../shell/session";
import { IconButton } from "../ui/Button";
import { Fold, Hint, Section } from "../ui/Section";
import { Values } from "../ui/Value";
import { answer, closeRun, steer } from "./commands";
import { spotOf } from "./places";
import { PhaseTag, RunMeters, Why } from "./Report";
import { RunSetup } from "./RunSetup";
import { isLive, phaseOf } from "./standing";
import { useRun, useTrace } from "./store";
import { FrameEditor } from "./Variables";

const LATEST_ANSWERS = 20;

export function RunPanel() {
  const t = useWords();
  const run = useRun((now) => now.state);
  const pipeline = useRun((now) => now.trace?.pipeline);
  const starting = useRun((now) => now.starting);
  const mayEdit = useMay("edit");
  if (starting) return <Starting />;
  if (!run || !pipeline) {
    return (
      <div className="scroll">
        <RunSetup />
        <Section title={t.run.meters}>
          <Hint>{t.run.idleHint}</Hint>
        </Section>
      </div>
    );
  }
  const editable = mayEdit && phaseOf(run) === "paused";
  return (
    <div className="scroll" key={run.id}>
      <Standing run={run} pipeline={pipeline} />
      <Questions run={run} />
      {editable && <FrameEditor vars={run.vars} />}
      <Section title={t.run.meters} aside={<small>{t.plan.against(run.plan)}</small>}>
        <RunMeters run={run} />
      </Section>
      <Fold title={t.run.peaks} filled={false}>
        <RunMeters run={run} peaks />
      </Fold>
      {keys(run.artifacts).length > 0 && (
        <Section title={t.run.artifacts}>
          <Values values={entries(run.artifacts)} />
        </Section>
      )}
      {/* With several questions open, these would be the variables of just one of them. */}
      {!editable && run.requests.length < 2 && (
        <Fold title={t.run.variables} filled={false}>
          <Values values={entries(run.vars)} />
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
  const spot = run.node !== null && spotOf(pipeline, run.path ?? "", run.node);
  return (
    <section className="section" aria-label={t.run.status}>
      <div className="row standing">
        <PhaseTag run={run} role="status" />
        {spot && (
          <button type="button" className="link mono" onClick={() => reveal(spot.scope, spot.key)}>
            {run.node}
          </button>
        )}
        <IconButton icon={X} label={t.run.close} onClick={closeRun} />
      </div>
      <Why run={run} goOn={steer} />
      {phaseOf(run) === "completed" && keys(run.result).length > 0 && (
        <Values values={entries(run.result)} />
      )}
    </section>
  );
}

function Questions({ run }: { run: RunState }) {
  const t = useWords();
  const trace = useTrace();
  const open = (isLive(run) ? run.requests : []).map((question) => ({
    ...question,
    run: run.id,
    // Whoever answers needs to see what it is about, even if the graph chose nothing to show.
    shown: keys(question.shown).length ? question.shown : (trace?.frameAt(question.path) ?? {}),
  }));
  const answers = [...(trace?.answers.entries() ?? [])].slice(-LATEST_ANSWERS);
  return (
    <>
      <div className="section questions">
        <QuestionForms run={run.id} open={open} send={answer} answers={trace?.answers} />
      </div>
      {answers.length > 0 && (
        <Section title={t.questions.answers}>
          {answers.map(([id, given]) => (
            <Answer key={id} {...given} />
          ))}
        </Section>
      )}
    </>
  );
}
