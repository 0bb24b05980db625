import { Pause, Play, Square, StepForward } from "lucide-react";
import { useShallow } from "zustand/shallow";
import { useWords } from "../i18n";
import { PriceOfRun } from "../plan/Shortages";
import { usePlan } from "../plan/store";
import { useMay } from "../shell/session";
import { keyLabel, SHORTCUTS } from "../shell/shortcuts";
import { Button } from "../ui/Button";
import { controlsOf, obstacle } from "./controls";
import { isPausing } from "./standing";
import { useRun } from "./store";

export function RunButtons() {
  const t = useWords().run;
  const mayEdit = useMay("edit");
  const blocked = usePlan(obstacle);
  const { run, resume, step, pause, stop } = useRun(useShallow((now) => controlsOf(now, blocked)));
  const face = useRun(({ state }) => {
    if (state?.status !== "running") return "run";
    return state.waiting || isPausing(state) ? "resume" : "pause";
  });
  const main = run ?? resume ?? pause;
  const reason = blocked && !stop ? t.blocked[blocked] : undefined;
  return (
    <div className="run-buttons" role="group" aria-label={t.controls}>
      <PriceOfRun />
      <Button icon={Square} disabled={!stop} onClick={stop}>
        {t.stop}
      </Button>
      {mayEdit && (
        <Button
          icon={StepForward}
          title={reason ?? (run && !step ? t.closeToStep : keyLabel(SHORTCUTS.step))}
          aria-disabled={!step}
          onClick={step}
        >
          {t.step}
        </Button>
      )}
      <Button
        look="primary"
        icon={face === "pause" ? Pause : Play}
        title={reason ?? (face === "pause" ? undefined : keyLabel(SHORTCUTS.run))}
        aria-disabled={!main}
        onClick={main}
      >
        {t[face]}
      </Button>
    </div>
  );
}
