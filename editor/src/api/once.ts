import { printJson, type Json } from "../json/json";
import { ownerName } from "../shell/session";

// `randomUUID` and `subtle` are missing from a page that is served without TLS.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A request may be too large to store. Two with one digest are refused, and never confused. */
function digest(text: string) {
  let [low, high] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
    high = Math.imul(high ^ text.charCodeAt(at), 0x5bd1e995) ^ (high >>> 15);
  }
  return `${low}.${high}`;
}

/**
 * Sends a request under an idempotency key, which outlasts a reload. It changes only after a
 * success, since a refusal does not say what became of an earlier try.
 */
export async function once<T>(request: Json, send: (key: string) => Promise<T>) {
  const place = `stageflow.asked/${ownerName()}/${digest(printJson(request))}`;
  const key = sessionStorage.getItem(place) ?? newKey();
  sessionStorage.setItem(place, key);
  const answer = await send(key);
  sessionStorage.removeItem(place);
  return answer;
}
