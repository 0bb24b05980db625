import { isRefused } from "../api/client";
import { getCaller } from "../api/routes";
import { host } from "../embed/host";
import { useWords } from "../i18n";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Failed } from "../ui/Page";
import { Prompt } from "../ui/Prompt";
import { Hint } from "../ui/Section";
import { attempt, explain } from "./notices";
import { borrowToken, switchToken, useSession } from "./session";
import { enter } from "./startup";

/** All that there is to see until the server has said who is calling. */
export function Entrance() {
  const fault = useSession((session) => session.fault);
  const needsToken = !host.signsIn && [401, 403, 404].some((status) => isRefused(fault, status));
  return (
    <main className="entrance">
      <img src={host.logo} alt={host.title} />
      {needsToken && <SignIn reason={isRefused(fault, 401) ? undefined : explain(fault)} />}
      {!needsToken && fault !== null && (
        <Failed error={explain(fault)} retry={() => void enter()} />
      )}
    </main>
  );
}

export function SignIn({ reason, onClose }: { reason?: string; onClose?: () => void }) {
  const t = useWords();
  async function signIn(typed: string) {
    const token = typed.replace(/^Bearer\s+/i, "");
    // A header cannot carry anything else.
    if (!/^[!-~]+$/.test(token)) throw new Error(t.token.refused);
    await getCaller(token).catch((error: unknown) => {
      throw isRefused(error, 401) ? new Error(t.token.refused) : error;
    });
    switchToken(token);
  }
  if (host.signsIn) {
    return (
      <Dialog title={t.token.ended}>
        <Hint>{t.token.noneFromHost}</Hint>
        <div className="actions">
          <Button look="primary" onClick={() => attempt(borrowToken())}>
            {t.tryAgain}
          </Button>
        </div>
      </Dialog>
    );
  }
  return (
    <Prompt
      title={t.token.title(host.title)}
      hint={t.token.hint}
      action={t.token.signIn}
      input={{ type: "password", "aria-label": t.token.label, placeholder: t.token.label }}
      reason={reason}
      onSubmit={signIn}
      onClose={onClose}
    />
  );
}
