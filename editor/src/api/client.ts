import { create } from "zustand";
import { asObject, asText, parseJson, printJson, tryParseJson, type Json } from "../json/json";
import { currentToken, lent, onScreen, tenantHeader, visitedTenant } from "./credential";

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly body = asObject(undefined),
  ) {
    super(message);
  }
}

/** The server could not be reached, or the answer was cut off. */
export class ConnectionError extends Error {}

export const isRefused = (error: unknown, status: number): error is ApiError =>
  error instanceof ApiError && error.status === status;

/** Asking again may well succeed. */
export const isPassing = (error: unknown) =>
  error instanceof ConnectionError ||
  (error instanceof ApiError && (error.status >= 500 || error.status === 429));

const RETRY_MS = 1000;
const HEARTBEAT_MS = 5000;
const PATIENCE_MS = 15_000;

export const useConnection = create(() => ({ online: true, tokenWanted: false }));

export interface Request {
  method?: string;
  query?: Record<string, string | number | null | undefined>;
  body?: Json;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** A token to try, in place of the one in use. */
  token?: string;
  /** It asks who is signed in now, whoever that was before. */
  isForAnyone?: boolean;
}

export async function send(route: string, request: Request = {}): Promise<Response> {
  const { body, signal, method = body === undefined ? "GET" : "POST" } = request;
  const token = request.token ?? currentToken();
  const expected = request.isForAnyone ? null : onScreen.tenant;
  const tenant = request.token ? null : (visitedTenant() ?? expected);
  const headers = {
    "Accept-Language": document.documentElement.lang,
    ...(body !== undefined && { "Content-Type": "application/json" }),
    ...(token !== null && { Authorization: `Bearer ${token}` }),
    ...(tenant !== null && tenantHeader(tenant)),
    ...request.headers,
  };
  const text = body === undefined ? null : printJson(body);
  const options = { method, headers, signal, body: text, cache: "no-store" } as const;
  const response = await overTheWire(fetch(address(route, request.query), options), signal);
  if (response.status === 401 && !request.token) {
    // A machine that slept has missed the time to renew.
    await lent.renew?.().catch(() => null);
    if (currentToken() !== token) return send(route, request);
    useConnection.setState({ tokenWanted: true });
  }
  if (response.ok) return response;
  const refusal = asObject(tryParseJson(await response.text()));
  const said = asText(refusal.error);
  // A proxy answers for a server that is down, and not in the server's words.
  if (!said && response.status >= 502) throw connectionLost();
  throw new ApiError(response.status, said || `HTTP ${response.status}`, refusal);
}

/**
 * The answer as `T`. Only the keys in `exact`, which hold a tenant's own values, keep their
 * numbers as written; elsewhere `15.0` is simply 15.
 */
export async function call<T>(route: string, request: Request = {}, exact: string[] = []) {
  const response = await send(route, request);
  const text = await overTheWire(response.text(), request.signal);
  const answer = JSON.parse(text) as Record<string, unknown>;
  const written = exact.length ? asObject(parseJson(text)) : {};
  for (const key of exact) answer[key] = written[key];
  return answer as T;
}

export async function overTheWire<T>(transfer: Promise<T>, signal?: AbortSignal): Promise<T> {
  try {
    return await transfer;
  } catch (error) {
    throw signal?.aborted ? error : connectionLost();
  }
}

function address(route: string, query: Request["query"] = {}) {
  const url = new URL(route, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value != null) url.searchParams.set(name, String(value));
  }
  return url;
}

function connectionLost() {
  if (useConnection.getState().online) {
    useConnection.setState({ online: false });
    void awaitServer();
  }
  return new ConnectionError();
}

async function awaitServer() {
  do await sleep(RETRY_MS);
  while (!(await isHealthy()));
  useConnection.setState({ online: true });
}

/** An idle page sends nothing, and would not otherwise learn that its server has gone. */
export async function watchConnection() {
  for (;;) {
    await sleep(HEARTBEAT_MS);
    if (!document.hidden && useConnection.getState().online && !(await isHealthy())) {
      connectionLost();
    }
  }
}

const isHealthy = () =>
  fetch(address("healthz"), { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) }).then(
    (response) => response.ok,
    () => false,
  );

export const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

export const onReconnect = (listener: () => void) =>
  useConnection.subscribe((now, before) => {
    if (now.online && !before.online) listener();
  });
