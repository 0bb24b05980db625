import { WifiOff, X } from "lucide-react";
import { useConnection } from "../api/client";
import { useWords } from "../i18n";
import { IconButton } from "../ui/Button";
import { dismiss, useNotice } from "./notices";

export function Toasts() {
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
