import { ListChecks } from "lucide-react";
import { useCallback } from "react";
import { allOf, listPipelines, listRuns } from "../../api/routes";
import { useWords } from "../../i18n";
import { byState, StateFilter } from "../../run/StateFilter";
import { go, linkTo, useAddress } from "../../shell/address";
import { Blank, Page, Rows } from "../../ui/Page";
import { LIVE_MS, useLoaded, usePages } from "../../ui/useLoaded";
import { RunPage } from "./RunPage";
import { RunRow } from "./RunRow";

const PERIODS = ["1", "7", "30"] as const;
const DAY_SECONDS = 86_400;

const loadPipelines = () => allOf(listPipelines);

export function RunsPage() {
  const t = useWords();
  const { item, query } = useAddress();
  if (item) return <RunPage key={item} id={item} />;
  return (
    <Page title={t.nav.runs} about={t.runs.about}>
      <Filters />
      <List key={linkTo("runs", "", query)} />
    </Page>
  );
}

function Filters() {
  const t = useWords().runs;
  const query = useAddress((address) => address.query);
  const { name = "", state = "", days = "" } = query;
  const saved = useLoaded(loadPipelines).value?.map((pipeline) => pipeline.name) ?? [];
  const filter = (change: typeof query) => go(linkTo("runs", "", { ...query, ...change }));
  return (
    <div className="filters">
      <select
        aria-label={t.automation}
        value={name}
        onChange={(event) => filter({ name: event.target.value })}
      >
        <option value="">{t.anyAutomation}</option>
        {[...new Set([...saved, name])].filter(Boolean).map((each) => (
          <option key={each} value={each}>
            {each}
          </option>
        ))}
      </select>
      <StateFilter value={state} onChange={(chosen) => filter({ state: chosen })} />
      <select
        aria-label={t.period}
        value={days}
        onChange={(event) => filter({ days: event.target.value })}
      >
        <option value="">{t.anyTime}</option>
        {PERIODS.map((each) => (
          <option key={each} value={each}>
            {t.periods[each]}
          </option>
        ))}
      </select>
    </div>
  );
}

function List() {
  const t = useWords();
  const { name, state, days } = useAddress((address) => address.query);
  const load = useCallback(
    (cursor?: string) => {
      const period = Number(PERIODS.find((each) => each === days)) * DAY_SECONDS;
      const since = period ? Math.floor(Date.now() / 1000 - period) : undefined;
      return listRuns({ name, since, cursor, ...byState(state) });
    },
    [name, state, days],
  );
  const runs = usePages(load, undefined, LIVE_MS);
  const blank = [name, state, days].some(Boolean) ? (
    <Blank icon={ListChecks} title={t.runs.noMatch}>
      <a className="link" href={linkTo("runs")}>
        {t.runs.clearFilters}
      </a>
    </Blank>
  ) : (
    <Blank icon={ListChecks} title={t.runs.none} hint={t.runs.noneHint} />
  );
  return (
    <Rows label={t.nav.runs} {...runs} blank={blank}>
      {(run, place) => <RunRow key={run.id} run={run} place={place} onChange={runs.reload} />}
    </Rows>
  );
}
