import { Braces, Redo2, Save, Undo2 } from "lucide-react";
import { redo, undo, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { FileMenu } from "../library/FileMenu";
import { PlanPicker } from "../plan/PlanPicker";
import { RunButtons } from "../run/RunButtons";
import { Publish } from "../triggers/OnGraph";
import { Button, IconButton } from "../ui/Button";
import { show, usePanels } from "./panels";
import { useMay } from "./session";
import { keyLabel, SHORTCUTS } from "./shortcuts";

export function TopBar() {
  const t = useWords();
  const canUndo = useDocument(({ history }) => history.past.length > 0);
  const canRedo = useDocument(({ history }) => history.future.length > 0);
  const json = usePanels((panels) => panels.json);
  const maySave = useMay("edit");
  return (
    <div className="top-bar">
      <FileMenu />
      {maySave && (
        <Button icon={Save} title={keyLabel(SHORTCUTS.save)} onClick={SHORTCUTS.save.act}>
          {t.library.save}
        </Button>
      )}
      <Publish />
      <hr />
      <IconButton
        icon={Undo2}
        label={t.keys.undo}
        shortcut={keyLabel(SHORTCUTS.undo)}
        disabled={!canUndo}
        onClick={undo}
      />
      <IconButton
        icon={Redo2}
        label={t.keys.redo}
        shortcut={keyLabel(SHORTCUTS.redo)}
        disabled={!canRedo}
        onClick={redo}
      />
      <Button look="quiet" icon={Braces} aria-pressed={json} onClick={() => show({ json: !json })}>
        JSON
      </Button>
      <span className="spacer" />
      <PlanPicker />
      <hr />
      <RunButtons />
    </div>
  );
}
