import { Play, RotateCcw } from "lucide-react";
import { isRefused } from "../../api/client";
import { tellRun } from "../../api/routes";
import type { RunSummary } from "../../api/types";
import { useWords } from "../../i18n";
import { splitError } from "../../i18n/server";
import { PhaseTag } from "../../run/Report";
import { go, linkTo } from "../../shell/address";
import { useMay } from "../../shell/session";
import { Action } from "../../ui/Action";
import { Ago } from "../../ui/Ago";
import { clip } from "../../ui/preview";
import { useHasSettled } from "../../ui/useHasSettled";

interface Props {
  run: RunSummary;
  /** In the list, where each new run pushes it down. */
  place: number;
  onChange: () => void;
}

export function RunRow({ run, place, onChange }: Props) {
  const t = useWords();
  const mayEdit = useMay("edit");
  const isMoving = !useHasSettled(place);
  const link = linkTo("runs", run.id);
  async function goOn(action: "continue" | "retry") {
    await tellRun(run.id, "control", { action }).catch((error: unknown) => {
      // The run's own page says what it lacks, and until when.
      if (isRefused(error, 409)) go(link);
      else throw error;
    });
    onChange();
  }
  return (
    <li className="run-row">
      <div className="subject">
        <a href={link}>{t.runs.nameOf(run.name, run.version)}</a>
        <small>
          <Ago time={run.created} />
          {run.trigger && ` · ${t.runs.triggered}`}
          {run.error && ` · ${clip(splitError(run.error).message, 200)}`}
        </small>
      </div>
      <div className="controls">
        {mayEdit && run.can_retry && (
          <Action icon={RotateCcw} disabled={isMoving} act={() => goOn("retry")}>
            {t.run.retry}
          </Action>
        )}
        {mayEdit && run.outcome === "budget_exceeded" && (
          <Action icon={Play} disabled={isMoving} act={() => goOn("continue")}>
            {t.runs.continue}
          </Action>
        )}
      </div>
      <div>
        <PhaseTag run={run} />
      </div>
      <span className="amount">{Number(run.cost) ? t.money(run.cost) : "—"}</span>
    </li>
  );
}
