// A customer's whole way through examples/saas, a product with StageFlow inside it.
import { test as base, expect } from "@playwright/test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { addressOf, PYTHON, REPOSITORY } from "./support/server";

const test = base.extend({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from it
  baseURL: async ({}, use) => {
    const data = mkdtempSync(join(tmpdir(), "stageflow-saas-"));
    const script = join(REPOSITORY, "examples/saas/offline.py");
    const product = spawn(PYTHON, [script, "--port", "0", "--data", data]);
    try {
      await use(await addressOf(product));
    } finally {
      if (product.kill()) await once(product, "exit");
      rmSync(data, { recursive: true, force: true });
    }
  },
});

test.use({ timezoneId: "Europe/Paris" });

test("a customer signs up, builds three automations and is billed", async ({
  page,
  browser,
  request,
}) => {
  const flows = page.frameLocator("iframe");
  const button = (name: string) => flows.getByRole("button", { name, exact: true });
  const open = (name: string) => flows.getByRole("navigation").getByRole("link", { name }).click();
  const visit = (name: string) => page.getByRole("link", { name, exact: true }).click();
  const crm = async () =>
    (await (await request.get("/stand-ins/crm/accounts/crm-ada")).json()) as unknown;
  const status = flows.getByRole("region", { name: "Run status" });

  async function create(template: string, name: string) {
    await open("Automations");
    await button("New automation").click();
    await flows.getByRole("dialog").getByRole("button", { name: template }).click();
    await flows.getByRole("button", { name: "Save it to add a trigger" }).click();
    await flows.getByRole("dialog").getByLabel("Name").fill(name);
    await flows.getByRole("dialog").getByRole("button", { name: "Save" }).click();
    await expect(page).toHaveURL(`/#/graph/${name}`);
  }

  await test.step("sign up and buy credit", async () => {
    await page.goto("/");
    await page.getByLabel("Email").fill("ada@example.com");
    await page.getByLabel("Password").fill("a long password");
    await page.getByRole("button", { name: "Sign up" }).click();
    await page.getByRole("button", { name: "Buy $5" }).click();
    await expect(page.getByRole("heading", { name: "Credit: $5.00" })).toBeVisible();
  });

  await test.step("connect the CRM", async () => {
    await visit("Automations");
    await open("Connections");
    await button("Connect").click();
    await flows.getByLabel("Key", { exact: true }).fill("crm-ada");
    await page.keyboard.press("Enter");
    await expect(button("Disconnect")).toBeVisible();
  });

  await test.step("a lead comes by webhook, is scored, and is approved by a link", async () => {
    await create("New lead", "leads");
    await flows.getByRole("button", { name: "Add a trigger" }).click();
    await flows.getByLabel("On a webhook").check();
    await button("Turn on").click();
    const hook = await flows.getByLabel("Address").inputValue();
    await button("Close").click();
    const form = { name: "Bo <Lind>", email: "bo@example.com", message: "A demo for 40 seats?" };
    expect((await request.post(hook, { form })).status()).toBe(202);

    await visit("Activity");
    const link = page.getByRole("link", { name: "Add Bo <Lind> to the CRM?" });
    await expect.poll(() => page.reload().then(() => link.count())).toBe(1);
    const phone = await browser.newPage({ viewport: { width: 360, height: 740 } });
    await phone.goto((await link.getAttribute("href")) ?? "");
    await expect(phone.getByText("Stand-in model: it mentions seats, demo.")).toBeVisible();
    await phone.getByLabel("Yes").check();
    await phone.getByRole("button", { name: "Send" }).click();
    await expect(phone.getByText("Thank you")).toBeVisible();
    await phone.close();
    await expect.poll(crm).toMatchObject({ leads: [{ name: "Bo <Lind>", score: 60 }] });
  });

  await test.step("a digest every morning", async () => {
    await visit("Automations");
    await create("Morning digest", "digest");
    await flows.getByRole("button", { name: "Add a trigger" }).click();
    await flows.getByLabel("Time", { exact: true }).fill("08:00");
    await button("Turn on").click();
    await expect(flows.getByRole("button", { name: "At 8:00" })).toContainText("Next: ");
    await button("Run").click();
    await expect(status).toContainText("Completed");
    expect(await crm()).toMatchObject({ notes: ["Good morning. Leads to call: Bo <Lind>"] });
  });

  await test.step("an agent works under its cap", async () => {
    await create("Sales assistant", "assistant");
    await button("Run").click();
    await expect(status).toContainText("Completed");
    expect(await crm()).toMatchObject({ notes: [expect.anything(), "Call Bo <Lind> first."] });

    // Too little for its first turn, so the run costs nothing.
    await flows.getByRole("group", { name: "assist", exact: true }).locator(".node-icon").click();
    await flows.getByLabel("Limit: Cost, USD").fill("0.01");
    await button("Run").click();
    await expect(status).toContainText("capped");
  });

  await test.step("notices and the invoice", async () => {
    await visit("Activity");
    const notices = page.getByRole("listitem").filter({ hasText: "completed" });
    await expect.poll(() => page.reload().then(() => notices.count())).toBe(4);
    await visit("Billing");
    await expect(page.getByRole("row")).toHaveText([
      /Item/,
      /crm calls\s*5\s*\$0\.01\s*\$0\.05/,
      /fast input tokens\s*422\s*\$0\.00001\s*\$0\.00422/,
      /fast output tokens\s*106\s*\$0\.00004\s*\$0\.00424/,
      /Total\s*\$0\.05846/,
    ]);
    await expect(page.getByRole("heading", { name: "Credit: $4.94154" })).toBeVisible();
  });

  await test.step("a frame that is left open gives the next user nothing", async () => {
    await page.goto("/#/graph/assistant");
    await expect(button("Save")).toBeEnabled();
    await page.route(/api\/caller$/, (route) => route.abort());
    const form = { email: "cy@example.com", password: "another password", is_new: true };
    await page.request.post("/login", { form });
    const saving = page.waitForResponse(/api\/pipelines\/assistant/);
    await button("Save").click();
    expect((await saving).status()).toBe(403);
    await page.unroute(/api\/caller$/);
    await flows.locator("html").dispatchEvent("visibilitychange");
    await expect(flows.getByRole("group", { name: "assist", exact: true })).toBeHidden();
    await open("Automations");
    await expect(flows.getByText("No automations yet")).toBeVisible();
  });

  await test.step("logging out of the product logs out of StageFlow", async () => {
    await page.request.post("/logout");
    await open("Usage");
    await expect(flows.getByRole("dialog", { name: "Your session has ended" })).toBeVisible();
  });
});
