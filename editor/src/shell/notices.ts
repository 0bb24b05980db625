import { create } from "zustand";
import { ApiError, ConnectionError } from "../api/client";
import { words } from "../i18n";
import { lookUp, splitError } from "../i18n/server";
import { asList, asObject, asText } from "../json/json";

export interface Notice {
  text: string;
  tone: "info" | "error";
}

export const useNotice = create<{ notice: Notice | null }>(() => ({ notice: null }));

export const dismiss = () => useNotice.setState({ notice: null });

export function notify(text: string, tone: Notice["tone"] = "info") {
  const notice = { text, tone };
  useNotice.setState({ notice });
  // An error stays until it has been read.
  if (tone === "info") setTimeout(() => useNotice.getState().notice === notice && dismiss(), 3000);
}

export function explain(error: unknown): string {
  if (error instanceof ConnectionError) return words().connection.unreachable;
  if (error instanceof ApiError) return refusal(error);
  return error instanceof Error ? error.message : String(error);
}

/** The server's words, under a heading in the page's language where there is one. */
function refusal({ status, message: said, body }: ApiError) {
  const { errors } = words().server;
  const { name, message } = splitError(said);
  const byClass = lookUp(errors, name);
  const problems = asList(body.problems).map((problem) => asText(asObject(problem).message));
  const lines = byClass
    ? [byClass, problems.join("\n") || message]
    : [lookUp(errors, String(status)), said];
  return lines.filter(Boolean).join("\n");
}

/** Starts what the user asked for, and tells them if it fails. */
export function attempt(action: Promise<unknown>) {
  action.catch((error: unknown) => {
    const asksForToken = error instanceof ApiError && error.status === 401;
    if (!asksForToken) notify(explain(error), "error");
  });
}

/** Starts what nobody asked for. The banner speaks for a lost connection. */
export function inBackground(action: Promise<unknown>) {
  attempt(
    action.catch((error: unknown) => {
      const aborted = error instanceof DOMException && error.name === "AbortError";
      if (!aborted && !(error instanceof ConnectionError)) throw error;
    }),
  );
}
