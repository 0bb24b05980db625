import { ApiError, send, setToken } from "../api/client";
import { useWords } from "../i18n";
import { Prompt } from "../ui/Prompt";
import { closeDialog } from "./panels";

/** Another token may be another tenant, with its own plan, draft and runs. So the page starts anew. */
export function switchToken(token: string | null) {
  setToken(token);
  location.reload();
}

export function TokenDialog({ required }: { required: boolean }) {
  const t = useWords().token;
  async function signIn(typed: string) {
    const token = typed.replace(/^Bearer\s+/i, "");
    // A header cannot carry anything else.
    if (!/^[!-~]+$/.test(token)) throw new Error(t.refused);
    await send("api/meta", { token }).catch((error: unknown) => {
      throw error instanceof ApiError && error.status === 401 ? new Error(t.refused) : error;
    });
    switchToken(token);
  }
  return (
    <Prompt
      title={t.title}
      hint={t.hint}
      action={t.signIn}
      input={{ type: "password", "aria-label": t.label, placeholder: t.label }}
      onSubmit={signIn}
      onClose={required ? undefined : closeDialog}
    />
  );
}
