import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const REPOSITORY = join(import.meta.dirname, "../../..");
const IN_VENV = join(REPOSITORY, ".venv/bin/stageflow");
const STAGEFLOW = process.env.STAGEFLOW_BIN ?? (existsSync(IN_VENV) ? IN_VENV : "stageflow");
const START_TIMEOUT_MS = 90_000;

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

/** `stageflow serve` on a copy of the example, with a database of its own. */
export class Server {
  private readonly folder = mkdtempSync(join(tmpdir(), "stageflow-editor-"));
  private readonly config = join(this.folder, "stageflow.toml");
  private process: ChildProcess | undefined;
  private port = 0;

  constructor() {
    cpSync(join(REPOSITORY, "examples/support_bot"), this.folder, {
      recursive: true,
      filter: (path) => !/\.db(-\w+)?$/.test(path),
    });
    // Callers need a token, so that each test can be a tenant of its own.
    this.configure((toml) => toml.replace(/^open_plan.*/m, ""));
  }

  get url() {
    return `http://127.0.0.1:${this.port}`;
  }

  addTestStages() {
    cpSync(join(import.meta.dirname, "browser_stages.py"), join(this.folder, "browser_stages.py"));
    this.configure((toml) => toml.replace(/^stages = \[/m, 'stages = ["browser_stages.py", '));
    appendFileSync(this.config, "\n[plans.roomy]\nlimits.counters = { steps = 100_000 }\n");
  }

  removeConfig() {
    rmSync(this.config);
  }

  private configure(change: (toml: string) => string) {
    writeFileSync(this.config, change(readFileSync(this.config, "utf8")));
  }

  async token(tenant: string, plan: string) {
    const args = ["token", "create", "--tenant", tenant, "--plan", plan];
    const { stdout } = await promisify(execFile)(STAGEFLOW, args, { cwd: this.folder });
    return stdout.trim();
  }

  async start() {
    this.port ||= await freePort();
    const child = spawn(STAGEFLOW, ["serve", "--port", String(this.port)], { cwd: this.folder });
    this.process = child;
    let output = "";
    child.on("error", (error) => (output += error.message));
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk: Buffer) => (output += chunk.toString()));
    }
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (!(await fetch(`${this.url}/healthz`).catch(() => null))?.ok) {
      if (child.exitCode !== null || Date.now() > deadline) {
        throw new Error(`${STAGEFLOW} serve did not start:\n${output}`);
      }
      await sleep(100);
    }
  }

  async stop() {
    if (this.process?.kill()) await once(this.process, "exit");
    this.process = undefined;
  }

  async dispose() {
    await this.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
