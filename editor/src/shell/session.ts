// Who is signed in, and what they may do. The server decides; the page only hides what it refuses.
import { create } from "zustand";
import { sleep, useConnection } from "../api/client";
import { lent, setToken, setVisitedTenant } from "../api/credential";
import { getCaller } from "../api/routes";
import type { Caller } from "../api/types";
import { askForToken } from "../embed/messages";
import { words } from "../i18n";

const RENEW_AHEAD_SECONDS = 60;
const RENEW_AGAIN_SECONDS = 5;
const LONGEST_TIMER_SECONDS = 86_400;
const OPEN_TENANT = "(open)";

const ROLES = {
  edit: ["author"],
  run: ["author", "runner"],
  answer: ["author", "runner", "approver"],
  read: ["author", "runner", "viewer"],
  readQuestions: ["author", "runner", "viewer", "approver"],
  operate: ["operator"],
} satisfies Record<string, Caller["role"][]>;

export type Right = keyof typeof ROLES;
const CHANGES: Right[] = ["edit", "run", "answer"];

interface Session {
  /** Set once the pages can be shown. */
  caller: Caller | null;
  /** Why they cannot. */
  fault: unknown;
}

export const useSession = create<Session>(() => ({ caller: null, fault: null }));

export function may(right: Right, { caller }: Pick<Session, "caller"> = useSession.getState()) {
  if (!caller || (caller.status === "suspended" && CHANGES.includes(right))) return false;
  return (ROLES[right] as string[]).includes(caller.role);
}

/** A browser may be shared, so what it keeps is filed under one person at one server. */
export const ownerName = ({ caller }: Pick<Session, "caller"> = useSession.getState()) =>
  JSON.stringify([location.pathname, caller?.tenant, caller?.subject]);

/** Users whom the host's sign-in does not name cannot be told apart, and get none. */
export const hasDrafts = ({ caller }: Pick<Session, "caller"> = useSession.getState()) =>
  caller?.role === "author" && (caller.subject !== null || caller.tenant === OPEN_TENANT);

/** Returns only if `caller` is the one whose work is on screen. If not, the page starts anew. */
export async function requireSame(caller: Caller) {
  const known = useSession.getState().caller;
  if (!known || (ownerName() === ownerName({ caller }) && known.role === caller.role)) return;
  location.reload();
  await new Promise(() => undefined);
}

export const useMay = (right: Right) => useSession((session) => may(right, session));

/** Another token may be another tenant, with its own plan, draft and runs. So the page starts anew. */
export function switchToken(token: string | null) {
  setToken(token);
  location.reload();
}

/** For an operator: a tenant's pages, or with null its own again. */
export function visitTenant(tenant: string | null, link: string) {
  setVisitedTenant(tenant);
  history.pushState(null, "", link);
  location.reload();
}

let renewal: Promise<Caller> | undefined;
let renewals = 0;

/** Takes a new token from the host's page, and goes on doing so for as long as the page lives. */
export function borrowToken() {
  lent.renew = borrowToken;
  renewal ??= renew().finally(() => (renewal = undefined));
  return renewal;
}

async function renew() {
  const mine = ++renewals;
  let seconds = RENEW_AGAIN_SECONDS;
  try {
    const token = await askForToken();
    if (!token) throw new Error(words().token.noneFromHost);
    const caller = await getCaller(token);
    await requireSame(caller);
    lent.token = token;
    useConnection.setState({ tokenWanted: false });
    const left = Math.min(caller.expires_in ?? Infinity, LONGEST_TIMER_SECONDS);
    seconds = Math.max(1, left / 2, left - RENEW_AHEAD_SECONDS);
    return caller;
  } finally {
    void sleep(seconds * 1000)
      .then(() => (mine === renewals ? borrowToken() : null))
      .catch(() => null);
  }
}
