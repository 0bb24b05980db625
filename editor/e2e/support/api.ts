import { expect } from "@playwright/test";
import type { RunState, RunSummary } from "../../src/api/types";

/** The server's API, as one caller. */
export class Api {
  constructor(
    private readonly url: string,
    readonly token: string,
  ) {}

  async call<T>(method: string, route: string, body?: object, headers?: Record<string, string>) {
    const response = await fetch(`${this.url}/api/${route}`, {
      method,
      // A connection that was kept could be one to a server that has since restarted.
      headers: { Authorization: `Bearer ${this.token}`, Connection: "close", ...headers },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    expect(response.ok, text).toBe(true);
    return JSON.parse(text || "null") as T;
  }

  save = (name: string, pipeline: object) => this.call("PUT", `pipelines/${name}`, { pipeline });

  /** Starts a run, and waits until it ends or waits. */
  run = async (body: object) =>
    (await this.call<{ state: RunState }>("POST", "run", { wait: 60, ...body })).state;

  runs = async () => (await this.call<{ runs: RunSummary[] }>("GET", "runs")).runs;
  state = (id: string) => this.call<RunState>("GET", `run/${id}`);
}
