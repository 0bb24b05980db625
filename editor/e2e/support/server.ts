import {
  execFile,
  spawn,
  type ChildProcess,
  type ChildProcessWithoutNullStreams,
} from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { promisify } from "node:util";
import { Api } from "./api";

export const REPOSITORY = join(import.meta.dirname, "../../..");
const IN_VENV = join(REPOSITORY, ".venv/bin/stageflow");
const STAGEFLOW = process.env.STAGEFLOW_BIN ?? (existsSync(IN_VENV) ? IN_VENV : "stageflow");
/** The one that StageFlow is installed in. */
export const PYTHON = join(dirname(STAGEFLOW), "python");

export const ENVIRONMENT = {
  STAGEFLOW_SECRET_KEY: "a-key-for-the-secrets-of-tenants-in-tests-only",
  TEST_JWT_SECRET: "a-key-for-the-JWTs-of-the-host-in-tests-only",
};

const TEST_PLANS = `
[events."ticket.created"]
example = { priority = "high", customer = { seats = 3 } }

[plans.roomy]
limits.counters = { steps = 100_000 }

[plans.tight]
monthly = { replies_sent = 1 }
max_running = 1
limits.counters = { effort = 0.1 }

[plans.prepaid]
prepaid = true
monthly = { cost = "50" }

[plans.fleeting]
`;

/** The address that a server prints as it starts. */
export const addressOf = (child: ChildProcessWithoutNullStreams) =>
  new Promise<string>((resolve, reject) => {
    let output = "";
    child.on("error", reject);
    child.on("close", () => reject(new Error(`${child.spawnfile} did not start:\n${output}`)));
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk: Buffer) => {
        output += chunk.toString();
        const [address] = /http:\/\/127\.0\.0\.1:\d+(?=\s)/.exec(output) ?? [];
        if (address) resolve(address);
      });
    }
  });

/** `stageflow serve` on a copy of the example, with a database of its own. */
export class Server {
  private readonly folder = mkdtempSync(join(tmpdir(), "stageflow-editor-"));
  private readonly config = join(this.folder, "stageflow.toml");
  private readonly place = { cwd: this.folder, env: { ...process.env, ...ENVIRONMENT } };
  private operatorToken: string | undefined;
  private process: ChildProcess | undefined;
  private port: number | undefined;
  /**
   * Holds the page's address from the first start to the end, and passes each connection on.
   * A port that was let go during a restart could be given to anyone.
   */
  private readonly door = createServer({ noDelay: true }, (client) => {
    if (this.port === undefined) return void client.destroy();
    const server = connect({ host: "127.0.0.1", port: this.port, noDelay: true });
    pipeline(client, server, client, () => undefined);
  });

  constructor() {
    cpSync(join(REPOSITORY, "examples/support_bot"), this.folder, {
      recursive: true,
      filter: (path) => !/\.db(-\w+)?$/.test(path),
    });
    // Callers need a token, so that each test can be a tenant of its own.
    this.configure((toml) => toml.replace(/^open_plan.*/m, ""));
  }

  get url() {
    return `http://127.0.0.1:${(this.door.address() as AddressInfo).port}`;
  }

  addTestStages() {
    cpSync(join(import.meta.dirname, "browser_stages.py"), join(this.folder, "browser_stages.py"));
    this.configure((toml) => toml.replace(/^stages = \[/m, 'stages = ["browser_stages.py", '));
    this.configure((toml) => `tenant_secrets = ["CRM_TOKEN", "MAIL_KEY"]\n${toml}${TEST_PLANS}`);
  }

  /** A file beside the configuration. Test stages watch for some. */
  write = (name: string, text = "") => writeFileSync(join(this.folder, name), text);

  removeConfig() {
    rmSync(this.config);
  }

  configure(change: (toml: string) => string) {
    writeFileSync(this.config, change(readFileSync(this.config, "utf8")));
  }

  async operator() {
    const args = ["token", "create", "--operator"];
    this.operatorToken ??= (await promisify(execFile)(STAGEFLOW, args, this.place)).stdout.trim();
    return new Api(this.url, this.operatorToken);
  }

  /** Makes the tenant, or moves it to `plan`. */
  async token(tenant: string, plan: string, role = "author") {
    const [operator, route] = [
      await this.operator(),
      `admin/tenants/${encodeURIComponent(tenant)}`,
    ];
    await operator.call("PUT", route, { plan });
    return (await operator.call<{ token: string }>("POST", `${route}/tokens`, { role })).token;
  }

  async caller(tenant: string, plan: string, role?: string) {
    return new Api(this.url, await this.token(tenant, plan, role));
  }

  async sql(script: string) {
    const program =
      "import sqlite3, sys; sqlite3.connect('stageflow.db').executescript(sys.argv[1])";
    await promisify(execFile)("python3", ["-c", program, script], this.place);
  }

  async start() {
    if (!this.door.listening) await once(this.door.listen(0, "127.0.0.1"), "listening");
    const child = spawn(STAGEFLOW, ["serve", "--port", "0"], this.place);
    this.process = child;
    this.port = Number(new URL(await addressOf(child)).port);
  }

  async stop() {
    this.port = undefined;
    if (this.process?.kill()) await once(this.process, "exit");
    this.process = undefined;
  }

  async dispose() {
    await this.stop();
    this.door.close();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
