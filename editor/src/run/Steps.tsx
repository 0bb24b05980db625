import { useState } from "react";
import { reveal } from "../document/store";
import { useWords } from "../i18n";
import { costLine } from "../plan/meters";
import { LongList } from "../ui/LongList";
import { Hint } from "../ui/Section";
import { Value } from "../ui/Value";
import { useRun } from "./store";
import type { Change, Step, Trace } from "./trace";

const SHOWN_CHANGES = 12;

const signOf = ({ before, after }: Change) =>
  before === undefined ? "+" : after === undefined ? "−" : "~";

export function Steps({ trace }: { trace: Trace }) {
  const t = useWords();
  const [chosen, setChosen] = useState<Step>();
  const isStopped = useRun(({ state }) => state?.status === "stopped");
  function choose(step: Step) {
    setChosen(step);
    reveal(step.spot.scope, step.spot.key);
  }
  return (
    <div className="split">
      <LongList label={t.dock.steps} items={trace.steps} chosen={chosen} onChoose={choose}>
        {(step, index) => (
          <>
            <span className="ordinal">{index + 1}</span>
            <span className="mono subject" title={step.path}>
              {step.path}
            </span>
            <span className="mono gist">
              {isStopped && step.isOpen && <i>{step.hasBegun ? t.run.unfinished : t.run.notRun}</i>}
              {step.error !== undefined && <span className="fault">{step.error}</span>}
              {step.changes.slice(0, SHOWN_CHANGES).map((change) => (
                <span key={change.name} data-sign={signOf(change)}>
                  {signOf(change) + change.name}
                </span>
              ))}
            </span>
            <span className="mono cost">{costLine(step.cost, t)}</span>
          </>
        )}
      </LongList>
      {chosen && <StepDetail key={chosen.path} step={chosen} />}
    </div>
  );
}

function StepDetail({ step }: { step: Step }) {
  const t = useWords();
  return (
    <section className="detail scroll stack" aria-label={t.dock.changes} tabIndex={0}>
      {step.error !== undefined && <p className="fault">{step.error}</p>}
      {step.changes.map((change) => (
        <div key={change.name}>
          <span className="mono" data-sign={signOf(change)}>
            {signOf(change) + change.name}
          </span>
          {change.before !== undefined && (
            <del>
              <Value value={change.before} />
            </del>
          )}
          {change.after !== undefined && <Value value={change.after} />}
        </div>
      ))}
      {!step.changes.length && <Hint>{t.dock.noChanges}</Hint>}
    </section>
  );
}
