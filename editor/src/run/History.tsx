import { useCallback, useState } from "react";
import { listRuns } from "../api/routes";
import { useWords } from "../i18n";
import { openRun } from "../library/commands";
import { attempt } from "../shell/notices";
import { Button } from "../ui/Button";
import { Fault, Hint, Section } from "../ui/Section";
import { usePages } from "../ui/useLoaded";
import { phaseOf, useRun } from "./store";

const STATUSES = ["running", "waiting", "finished", "failed", "stopped"] as const;

export function History() {
  const t = useWords();
  const [status, setStatus] = useState("");
  const openId = useRun((run) => run.id);
  const openStatus = useRun((run) => run.state?.status);
  const load = useCallback((cursor?: string) => listRuns(status || undefined, cursor), [status]);
  const { items: runs, error, more } = usePages(load, `${openId ?? ""} ${openStatus ?? ""}`);
  const picker = (
    <select aria-label={t.run.status} value={status} onChange={(e) => setStatus(e.target.value)}>
      <option value="">{t.history.all}</option>
      {STATUSES.map((value) => (
        <option key={value} value={value}>
          {value === "finished" ? t.history.finished : t.phases[value]}
        </option>
      ))}
    </select>
  );
  return (
    <div className="scroll">
      <Section title={t.history.title} aside={picker}>
        <Fault>{error}</Fault>
        <ul className="entries">
          {runs?.map((run) => (
            <li key={run.id}>
              <button
                type="button"
                aria-current={run.id === openId}
                onClick={() => attempt(openRun(run))}
              >
                <span className="row">
                  <strong>
                    {run.name === null ? run.id.slice(-8) : `${run.name} v${run.version ?? ""}`}
                  </strong>
                  <span className="phase" data-phase={phaseOf(run)}>
                    {t.phases[phaseOf(run)]}
                  </span>
                </span>
                <small>
                  {t.moment(run.created)} · {t.history.steps(run.meters.steps ?? 0)}
                  {run.node !== null && ` · ${run.node}`}
                </small>
              </button>
            </li>
          ))}
        </ul>
        {runs?.length === 0 && <Hint>{t.history.empty}</Hint>}
        {more && <Button onClick={more}>{t.showMore}</Button>}
      </Section>
    </div>
  );
}
