import { WifiOff, X } from "lucide-react";
import { useConnection } from "../api/client";
import { useWords } from "../i18n";
import { SaveDialog } from "../library/FileMenu";
import { OpenDialog } from "../library/OpenDialog";
import { IconButton } from "../ui/Button";
import { Confirmation } from "../ui/Confirm";
import { Dialog } from "../ui/Dialog";
import { dismiss, useNotice } from "./notices";
import { closeDialog, usePanels } from "./panels";
import { keyLabel, SHORTCUTS } from "./shortcuts";
import { TokenDialog } from "./TokenDialog";

export function Dialogs() {
  const dialog = usePanels((panels) => panels.dialog);
  const tokenWanted = useConnection((connection) => connection.tokenWanted);
  return (
    <>
      {dialog === "open" && <OpenDialog />}
      {dialog === "save" && <SaveDialog />}
      {dialog === "keys" && <KeysDialog />}
      {(dialog === "token" || tokenWanted) && <TokenDialog required={tokenWanted} />}
      <Confirmation />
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

export function Notices() {
  const t = useWords();
  const online = useConnection((connection) => connection.online);
  const notice = useNotice((state) => state.notice);
  return (
    <div className="notices" aria-live="polite">
      {!online && (
        <p data-tone="warning">
          <WifiOff size={14} />
          {t.connection.lost}
        </p>
      )}
      {notice && (
        <p data-tone={notice.tone} role={notice.tone === "error" ? "alert" : undefined}>
          <span>{notice.text}</span>
          {notice.tone === "error" && <IconButton icon={X} label={t.close} onClick={dismiss} />}
        </p>
      )}
    </div>
  );
}
