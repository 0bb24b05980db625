// The editor inside a page of the host's, on another site.
import type { Page } from "@playwright/test";
import { Editor } from "./support/editor";
import { test as base, expect } from "./support/fixtures";
import { chain, stage } from "./support/graphs";
import { Server } from "./support/server";
import { Site } from "./support/site";

const LOGO = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1"/></svg>`;
const LOOK = `
[editor]
title = "Acme Flows"
logo = "logo.svg"
accent = "#facc15"
hidden_stages = ["LogStage"]
`;

let tenants = 0;

const test = base.extend<{ site: Site }, { product: { site: Site; server: Server } }>({
  product: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from it
    async ({}, use) => {
      const [site, server] = [new Site(), new Server()];
      try {
        await site.start();
        server.addTestStages();
        server.write("logo.svg", LOGO);
        server.configure((toml) => site.configure(toml) + LOOK);
        await server.start();
        site.stageflow = server.url;
        await use({ site, server });
      } finally {
        site.stop();
        await server.dispose();
      }
    },
    { scope: "worker", timeout: 120_000 },
  ],
  server: [({ product }, use) => use(product.server), { scope: "worker" }],
  site: async ({ product: { site } }, use) => {
    site.user = { tenant: `framed-${++tenants}`, sub: "ada", role: "author" };
    site.lifetime = 3600;
    await use(site);
  },
});

const frameOf = (page: Page) => page.frameLocator("iframe");
const isRefused = async (server: Server, token = "") =>
  (await fetch(`${server.url}/api/caller`, { headers: { Authorization: token } })).status === 401;

test("work goes on in the frame while its JWT expires @firefox", async ({ page, site, server }) => {
  const api = await server.caller(site.user?.tenant ?? "", "pro");
  await api.save("slow", chain([stage("gate", "GateStage", { file: "jwt-expired" })]));
  const addresses: string[] = [];
  page.on("request", (request) => addresses.push(request.url()));
  site.lifetime = 4;
  await page.goto(`${site.origin}/#/graph/slow`);
  const frame = frameOf(page);
  // Over WebDriver BiDi the mouse does not reach a frame of another site.
  await frame.getByRole("button", { name: "Run", exact: true }).dispatchEvent("click");
  await frame.getByRole("tab", { name: "Streamed text" }).dispatchEvent("click");
  await expect(frame.getByRole("log")).toContainText("before");

  const inUse = site.issued.at(-1);
  await expect.poll(() => isRefused(server, inUse)).toBe(true);
  server.write("jwt-expired");
  await expect(frame.getByRole("log")).toHaveText("gatebefore after");
  await expect(frame.getByRole("region", { name: "Run status" })).toContainText("Completed");
  await expect(frame.getByRole("dialog")).toHaveCount(0);

  const stored = await frame
    .locator("html")
    .evaluate(() => JSON.stringify([localStorage, sessionStorage]));
  expect(site.issued.filter((token) => (addresses.join() + stored).includes(token))).toEqual([]);
});

test("the frame looks as the host says, and keeps its place", async ({ page, site, server }) => {
  await page.goto(site.origin);
  const frame = frameOf(page);
  const brand = frame.getByRole("link", { name: "Acme Flows" });
  await expect(brand.locator("img")).toHaveAttribute("src", /^data:image\/svg\+xml;base64,/);
  const add = frame.getByRole("button", { name: "New automation" });
  await expect(add).toHaveCSS("background-color", "rgb(250, 204, 21)");
  await frame.getByRole("button", { name: "Blank canvas" }).click();
  await expect(frame.getByRole("button", { name: "SetValueStage" })).toBeVisible();
  await expect(frame.getByRole("button", { name: "LogStage" })).toHaveCount(0);

  await frame.getByRole("link", { name: "Runs", exact: true }).click();
  await expect(page).toHaveURL(`${site.origin}/#/runs`);
  await page.reload();
  await expect(frame.getByRole("heading", { name: "Runs" })).toBeVisible();

  // The host's colour is a pale one, and text in it can still be read.
  const editor = new Editor(page, server, "looks");
  await editor.visit(await editor.api(), "/automations");
  await expect(editor.button("Blank canvas Add the steps yourself.")).toBeVisible();
  await editor.isAccessible();
});

test("a page of another origin cannot frame it", async ({ page, site }) => {
  const refusal = page.waitForEvent("console", (said) => said.text().includes("frame-ancestors"));
  const before = site.issued.length;
  await page.goto(site.origin.replace("localhost", "127.0.0.1"));
  await refusal;
  expect(site.issued).toHaveLength(before);
});

test("when the host's user signs out or changes, so does the frame's", async ({ page, site }) => {
  const { user } = site;
  site.lifetime = 3;
  await page.goto(site.origin);
  const frame = frameOf(page);
  await expect(frame.getByRole("heading", { name: "Automations" })).toBeVisible();
  site.user = null;
  await expect(frame.getByRole("dialog", { name: "Your session has ended" })).toBeVisible();
  site.user = user && { ...user, sub: "bo", role: "approver" };
  await expect(frame.getByRole("heading", { name: "Inbox" })).toBeVisible();
  await expect(frame.getByRole("navigation")).toHaveCount(0);
});
