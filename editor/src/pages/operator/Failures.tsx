import { CircleCheck } from "lucide-react";
import { useCallback } from "react";
import { listAllRuns } from "../../api/routes";
import { useWords } from "../../i18n";
import { linkTo } from "../../shell/address";
import { visitTenant } from "../../shell/session";
import { Ago } from "../../ui/Ago";
import { Button } from "../../ui/Button";
import { Blank, Rows } from "../../ui/Page";
import { clip } from "../../ui/preview";
import { LIVE_MS, usePages } from "../../ui/useLoaded";

const PAGE_SIZE = 10;

/** The runs that failed, of one tenant or of all. */
export function Failures({ tenant }: { tenant?: string }) {
  const t = useWords();
  const load = useCallback(
    (cursor?: string) => listAllRuns({ tenant, outcome: "failed", limit: PAGE_SIZE, cursor }),
    [tenant],
  );
  const runs = usePages(load, undefined, LIVE_MS);
  const blank = <Blank icon={CircleCheck} title={t.operator.noFailures} />;
  return (
    <>
      <h2>{t.operator.failures}</h2>
      <Rows label={t.operator.failures} {...runs} blank={blank}>
        {(run) => (
          <li key={run.id}>
            <div className="subject">
              <strong>
                {run.tenant} · {t.runs.nameOf(run.name, run.version)}
              </strong>
              <small>
                <Ago time={run.updated} /> · {clip(run.error ?? "", 300)}
              </small>
            </div>
            <Button onClick={() => visitTenant(run.tenant, linkTo("runs", run.id))}>
              {t.operator.openRun}
            </Button>
          </li>
        )}
      </Rows>
    </>
  );
}
