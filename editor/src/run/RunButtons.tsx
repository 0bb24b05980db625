import { Pause, Play, Square, StepForward } from "lucide-react";
import { useShallow } from "zustand/shallow";
import { useWords } from "../i18n";
import { usePlan } from "../plan/store";
import { keyLabel, SHORTCUTS } from "../shell/shortcuts";
import { Button } from "../ui/Button";
import { controlsOf, obstacle } from "./controls";
import { useRun } from "./store";

export function RunButtons() {
  const t = useWords().run;
  const blocked = usePlan(obstacle);
  const { run, resume, step, pause, stop } = useRun(useShallow((now) => controlsOf(now, blocked)));
  const main = run ?? resume ?? pause;
  const reason = blocked && !stop ? t.blocked[blocked] : undefined;
  return (
    <div className="run-buttons" role="group" aria-label={t.controls}>
      <Button icon={Square} disabled={!stop} onClick={stop}>
        {t.stop}
      </Button>
      <Button
        icon={StepForward}
        title={reason ?? keyLabel(SHORTCUTS.step)}
        aria-disabled={!step}
        onClick={step}
      >
        {t.step}
      </Button>
      <Button
        look="primary"
        icon={pause ? Pause : Play}
        title={reason ?? (pause ? undefined : keyLabel(SHORTCUTS.run))}
        aria-disabled={!main}
        onClick={main}
      >
        {pause ? t.pause : resume ? t.resume : t.run}
      </Button>
    </div>
  );
}
