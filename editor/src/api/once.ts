import { printJson, type Json } from "../json/json";
import { isPassing } from "./client";

/** The keys of requests that may have been carried out, though no answer said so. */
const inDoubt = new Map<string, string>();

// `randomUUID` is missing from a page that is served without TLS.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Sends a request under an idempotency key, which is the same until the server has answered. */
export async function once<T>(request: Json, send: (key: string) => Promise<T>) {
  const asked = printJson(request);
  const key = inDoubt.get(asked) ?? newKey();
  inDoubt.set(asked, key);
  try {
    const answer = await send(key);
    inDoubt.delete(asked);
    return answer;
  } catch (error) {
    if (!isPassing(error)) inDoubt.delete(asked);
    throw error;
  }
}
