// This side of the talk with public/embed.js.
import { host } from "./host";

const PATIENCE_MS = 15_000;

// Only an allowed origin can be the parent, and these messages hold no secret.
const tellHost = (message: object) => host.isFramed && parent.postMessage(message, "*");

export const reportPage = (page: string) =>
  tellHost({ type: "stageflow:page", page, title: document.title });

/** A token from the page around this one, or null if it has none to give. */
export function askForToken() {
  const { promise, resolve } = Promise.withResolvers<string | null>();
  function listen({ source, origin, data }: MessageEvent<Record<string, unknown> | null>) {
    const isHost = source === parent && host.origins.includes(origin);
    if (!isHost || data?.type !== "stageflow:token") return;
    resolve(typeof data.token === "string" ? data.token : null);
  }
  addEventListener("message", listen);
  setTimeout(() => resolve(null), PATIENCE_MS);
  tellHost({ type: "stageflow:token-wanted" });
  return promise.finally(() => removeEventListener("message", listen));
}
