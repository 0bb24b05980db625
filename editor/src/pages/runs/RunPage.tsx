import { Square, Workflow } from "lucide-react";
import { useCallback } from "react";
import { getRun, tellRun } from "../../api/routes";
import type { Control, RunState } from "../../api/types";
import { useWords } from "../../i18n";
import { keys } from "../../json/json";
import { openRun } from "../../library/commands";
import { sendAnswer } from "../../questions/drafts";
import { QuestionForms } from "../../questions/QuestionForms";
import { PhaseTag, RunMeters, Why } from "../../run/Report";
import { isLive, phaseOf } from "../../run/standing";
import { useRun } from "../../run/store";
import { go, linkTo } from "../../shell/address";
import { useMay } from "../../shell/session";
import { Action } from "../../ui/Action";
import { Await, Page, Sheet } from "../../ui/Page";
import { Readable } from "../../ui/Readable";
import { LIVE_MS, useLoaded } from "../../ui/useLoaded";

async function showOnGraph(run: RunState) {
  await openRun(run);
  if (useRun.getState().id === run.id) go(linkTo("graph"));
}

export function RunPage({ id }: { id: string }) {
  const t = useWords();
  const mayRun = useMay("run");
  const loaded = useLoaded(
    useCallback(() => getRun(id), [id]),
    undefined,
    LIVE_MS,
  );
  const { value: run, reload } = loaded;
  const order = (action: Control["action"]) => tellRun(id, "control", { action }).finally(reload);
  const actions = run && (
    <>
      {mayRun && isLive(run) && (
        <Action icon={Square} act={() => order("stop")}>
          {t.run.stop}
        </Action>
      )}
      <Action icon={Workflow} act={() => showOnGraph(run)}>
        {t.runs.showOnGraph}
      </Action>
    </>
  );
  return (
    <Page
      title={run ? t.runs.nameOf(run.name, run.version) : t.side.run}
      about={run && t.runs.started(t.moment(run.created), run.trigger)}
      back={{ link: linkTo("runs"), title: t.nav.runs }}
      actions={actions}
    >
      <Await {...loaded}>{(state) => <Report run={state} order={order} reload={reload} />}</Await>
    </Page>
  );
}

interface ReportProps {
  run: RunState;
  order: (action: Control["action"]) => Promise<unknown>;
  reload: () => void;
}

function Report({ run, order, reload }: ReportProps) {
  const t = useWords();
  const open = (isLive(run) ? run.requests : []).map((question) => ({ ...question, run: run.id }));
  const isDone = phaseOf(run) === "completed";
  return (
    <>
      <section className="sheet padded" aria-label={t.run.status}>
        <div className="row standing">
          <PhaseTag run={run} role="status" />
          <span className="spacer">{!isDone && run.node !== null && t.runs.at(run.node)}</span>
          {Number(run.cost) > 0 && <b className="amount">{t.money(run.cost)}</b>}
        </div>
        <Why run={run} goOn={order} />
        {isDone && keys(run.result).length > 0 && <Readable value={run.result} />}
      </section>
      <QuestionForms run={run.id} open={open} send={(...to) => sendAnswer(...to).finally(reload)} />
      <div className="tiles">
        {keys(run.artifacts).length > 0 && (
          <Sheet title={t.runs.handedBack}>
            <Readable value={run.artifacts} />
          </Sheet>
        )}
        <Sheet title={t.runs.spent} aside={<small>{t.plan.against(run.plan)}</small>}>
          <RunMeters run={run} />
        </Sheet>
      </div>
    </>
  );
}
