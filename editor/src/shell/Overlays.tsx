import { useWords } from "../i18n";
import { SaveDialog } from "../library/FileMenu";
import { OpenDialog } from "../library/OpenDialog";
import { Dialog } from "../ui/Dialog";
import { closeDialog, usePanels } from "./panels";
import { keyLabel, SHORTCUTS } from "./shortcuts";

export function Dialogs() {
  const dialog = usePanels((panels) => panels.dialog);
  return (
    <>
      {dialog === "open" && <OpenDialog />}
      {dialog === "save" && <SaveDialog />}
      {dialog === "keys" && <KeysDialog />}
    </>
  );
}

function KeysDialog() {
  const t = useWords();
  const names = Object.keys(SHORTCUTS) as (keyof typeof SHORTCUTS)[];
  return (
    <Dialog title={t.keys.help} onClose={closeDialog} wide>
      <dl className="columns shortcuts">
        {names.map((name) => (
          <div key={name} className="row">
            <dt>{t.keys[name]}</dt>
            <dd>
              <kbd>{keyLabel(SHORTCUTS[name])}</kbd>
            </dd>
          </div>
        ))}
      </dl>
      <p className="hint">{t.keys.canvasHint}</p>
    </Dialog>
  );
}
