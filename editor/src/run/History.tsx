import { useCallback, useState } from "react";
import { listRuns } from "../api/routes";
import { useDocument } from "../document/store";
import { useWords } from "../i18n";
import { openRun } from "../library/commands";
import { linkTo } from "../shell/address";
import { attempt } from "../shell/notices";
import { Button } from "../ui/Button";
import { Fault, Hint, Section } from "../ui/Section";
import { LIVE_MS, usePages } from "../ui/useLoaded";
import { PhaseTag } from "./Report";
import { byState, StateFilter } from "./StateFilter";
import { useRun } from "./store";

/** The runs of the saved pipeline on screen, or else all. */
export function History() {
  const t = useWords();
  const [state, setState] = useState("");
  const name = useDocument(({ source }) => (source.saved ? source.name : undefined));
  const openId = useRun((run) => run.id);
  const load = useCallback(
    (cursor?: string) => listRuns({ ...byState(state), name, cursor }),
    [state, name],
  );
  const { items: runs, error, more } = usePages(load, openId, LIVE_MS);
  return (
    <div className="scroll">
      <Section title={t.history.title} aside={<StateFilter value={state} onChange={setState} />}>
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
                  <strong>{t.runs.nameOf(run.name, run.version)}</strong>
                  <PhaseTag run={run} />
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
        <a className="link" href={linkTo("runs")}>
          {t.history.everything}
        </a>
      </Section>
    </div>
  );
}
