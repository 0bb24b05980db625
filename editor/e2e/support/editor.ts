import { AxeBuilder } from "@axe-core/playwright";
import { expect, type Locator, type Page } from "@playwright/test";
import { readFile } from "node:fs/promises";
import { en, type Words } from "../../src/i18n/en";
import type { Api } from "./api";
import type { Server } from "./server";

export interface Pipeline {
  nodes: Record<string, unknown>[];
  [key: string]: unknown;
}

/** The page, as a user finds their way around it. */
export class Editor {
  t: Words = en;
  /** Every notice that has shown. Some last three seconds, and a busy machine could miss one. */
  private readonly notices: string[] = [];
  private imports = 0;

  constructor(
    readonly page: Page,
    readonly server: Server,
    readonly tenant: string,
  ) {}

  async recordNotices() {
    await this.page.exposeFunction("noticed", (text: string) => void this.notices.push(text));
    await this.page.addInitScript(() => {
      const { noticed } = window as unknown as { noticed: (text: string) => void };
      const changes = { subtree: true, childList: true, characterData: true };
      const watcher = new MutationObserver(() => {
        for (const notice of document.querySelectorAll(".notices p")) noticed(notice.textContent);
      });
      const finder = new MutationObserver(() => {
        const area = document.querySelector(".notices");
        if (!area) return;
        watcher.observe(area, changes);
        finder.disconnect();
      });
      finder.observe(document, changes);
    });
  }

  noticed = (text: string) => expect.poll(() => this.notices).toContain(text);

  /** The tenant's side of the API, for setting things up and looking behind the page. */
  api = (plan = "pro", role?: string) => this.server.caller(this.tenant, plan, role);

  /** Opens the page at `address`, such as "/runs", as the caller of `api`. */
  async visit({ token }: Pick<Api, "token">, address: string) {
    await this.page.goto(`${this.server.url}/healthz`);
    await this.page.evaluate((text) => sessionStorage.setItem("stageflow.token", text), token);
    await this.page.goto(`${this.server.url}/#${address}`);
  }

  /** Opens the graph's page. */
  async signIn(plan: string) {
    const api = await this.api(plan);
    await this.visit(api, "/graph");
    await this.checked();
    return api.token;
  }

  rows = (name: string) => this.page.getByRole("list", { name }).getByRole("listitem");
  goTo = (name: string) => this.page.getByRole("navigation").getByRole("link", { name }).click();

  async isAccessible() {
    // What is being checked is dimmed, and what is appearing has not reached its colours.
    await expect(this.page.locator('[aria-busy="true"]')).toHaveCount(0);
    await this.page.waitForFunction(() => document.getAnimations().length === 0);
    const { violations } = await new AxeBuilder({ page: this.page }).setLegacyMode().analyze();
    const serious = violations.filter(
      ({ impact }) => impact === "serious" || impact === "critical",
    );
    const found = serious.flatMap(({ id, nodes }) =>
      nodes.map((n) => `${id}: ${n.html} ${n.failureSummary ?? ""}`),
    );
    expect(found).toEqual([]);
  }

  /** At a phone's width, nothing is wider than the screen. */
  async fitsPhone() {
    const before = this.page.viewportSize();
    await this.page.setViewportSize({ width: 360, height: 740 });
    const overflow = () =>
      [...document.querySelectorAll("html, .page, .workspace, nav, dialog")]
        .filter((each) => each.scrollWidth > each.clientWidth)
        .map((each) => `${each.tagName} ${each.className}`);
    await expect.poll(() => this.page.evaluate(overflow)).toEqual([]);
    if (before) await this.page.setViewportSize(before);
  }

  button = (name: string, within: Locator | Page = this.page) =>
    within.getByRole("button", { name, exact: true });
  field = (name: string) => this.page.locator(".side").getByLabel(name, { exact: true });
  radio = (group: string, name: string) =>
    this.page
      .getByRole("radiogroup", { name: group, exact: true })
      .getByLabel(name, { exact: true });
  region = (name: string) => this.page.getByRole("region", { name, exact: true });
  node = (id: string) => this.page.getByRole("main").getByRole("group", { name: id, exact: true });
  card = (id: string) => this.node(id).locator(".card");
  link = (from: string, to: string) => this.page.getByLabel(`${from} → ${to}`, { exact: true });
  meter = (name: string) => this.page.locator(`[data-meter="${name}"]`);
  tab = (name: string) => this.page.getByRole("tab", { name }).click();

  get palette() {
    return this.page.getByRole("complementary", { name: this.t.palette.label });
  }
  get title() {
    return this.button(this.t.library.menu);
  }
  get status() {
    return this.page.getByRole("status", { name: this.t.status.label });
  }
  get phase() {
    return this.region(this.t.run.status).getByRole("status");
  }

  /** Waits for the server's word on the document as it now is. */
  checked = () => expect(this.status).toHaveAttribute("aria-busy", "false");

  /** Waits until the document `name` has replaced the one before, and is checked. */
  async opened(name: string) {
    await expect(this.title.locator("strong")).toHaveText(name);
    await this.checked();
  }

  async startAnew() {
    await this.menu(this.t.library.new);
    await this.opened(this.t.library.untitled);
  }

  async boxOf(element: Locator) {
    await expect(element).toBeVisible();
    const box = await element.boundingBox();
    if (!box) throw new Error("The element has gone");
    return box;
  }

  async select(id: string) {
    await this.button(this.t.canvas.fit).click();
    await this.node(id).locator(".node-icon").click();
  }

  /** With real keys: over WebDriver BiDi, `fill` changes a text area behind React's back. */
  async retype(name: string, text: string) {
    await this.field(name).selectText();
    await this.page.keyboard.type(text);
  }

  async menu(item: string) {
    await this.title.click();
    await this.button(item).click();
  }

  async openExample(name: string) {
    await this.menu(this.t.library.open);
    await this.region(this.t.library.examples).getByText(name, { exact: true }).click();
    await expect(this.page.getByRole("dialog")).toBeHidden();
    await this.opened(name);
  }

  importText = (text: string | Buffer, name = "imported.json") =>
    this.page
      .locator("input[type=file]")
      .setInputFiles({ name, mimeType: "application/json", buffer: Buffer.from(text) });

  async import(pipeline: Pipeline) {
    const name = this.imports++ ? `imported-${this.imports}` : "imported";
    await this.importText(JSON.stringify(pipeline), `${name}.json`);
    await this.opened(name);
  }

  async exportText() {
    const download = this.page.waitForEvent("download");
    await this.menu(this.t.library.export);
    return readFile(await (await download).path(), "utf8");
  }

  export = async () => JSON.parse(await this.exportText()) as Pipeline;

  async run(until = this.t.phases.completed) {
    await this.checked();
    await this.button(this.t.run.run).click();
    await expect(this.phase).toHaveText(until);
  }

  async drag(from: Locator, to: Locator, offset = { x: 0, y: 0 }) {
    await from.hover();
    await this.page.mouse.down();
    const box = await this.boxOf(to);
    const [x, y] = [box.x + box.width / 2 + offset.x, box.y + box.height / 2 + offset.y];
    await this.page.mouse.move(x, y, { steps: 6 });
    await this.page.mouse.up();
  }
}
