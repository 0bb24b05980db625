import { isRefused, useConnection } from "../api/client";
import { getCaller } from "../api/routes";
import { host } from "../embed/host";
import { useWords } from "../i18n";
import { handOverDraft } from "../library/draft";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Failed } from "../ui/Page";
import { Prompt } from "../ui/Prompt";
import { Hint } from "../ui/Section";
import { attempt, explain } from "./notices";
import { borrowToken, hasDrafts, switchToken, useSession } from "./session";
import { enter, refresh } from "./startup";

/** All that there is to see until the server has said who is calling. */
export function Entrance() {
  const t = useWords();
  const fault = useSession((session) => session.fault);
  const cause = isRefused(fault, 401) ? t.token.noneFromHost : explain(fault);
  const needsToken = !host.isFramed && [401, 403, 404].some((status) => isRefused(fault, status));
  return (
    <main className="entrance">
      <img src={host.logo} alt={host.title} />
      {needsToken && <SignIn reason={isRefused(fault, 401) ? undefined : cause} />}
      {!needsToken && fault !== null && <Failed error={cause} retry={() => void enter()} />}
    </main>
  );
}

/** The host's cookie may be good again. */
const lookAgain = () => refresh().then(() => useConnection.setState({ tokenWanted: false }));

export function SignIn({ reason, onClose }: { reason?: string; onClose?: () => void }) {
  const t = useWords();
  async function signIn(typed: string) {
    const token = typed.replace(/^Bearer\s+/i, "");
    // A header cannot carry anything else.
    if (!/^[!-~]+$/.test(token)) throw new Error(t.token.refused);
    const caller = await getCaller(token).catch((error: unknown) => {
      throw isRefused(error, 401) ? new Error(t.token.refused) : error;
    });
    const goesOn = caller.tenant === useSession.getState().caller?.tenant;
    if (goesOn && hasDrafts() && hasDrafts({ caller })) handOverDraft(caller);
    switchToken(token);
  }
  if (host.isFramed) {
    return (
      <Dialog title={t.token.ended}>
        <Hint>{t.token.noneFromHost}</Hint>
        <div className="actions">
          <Button
            look="primary"
            onClick={() => attempt(host.signsIn ? borrowToken() : lookAgain())}
          >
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
