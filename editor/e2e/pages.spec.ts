// Each page but the graph's: what it does, that axe finds nothing serious, and that it fits a phone.
import type { Trigger } from "../src/api/types";
import type { Editor } from "./support/editor";
import { expect, test } from "./support/fixtures";
import { chain, review, stage, twoReplies } from "./support/graphs";

test.use({ timezoneId: "Europe/Paris" });

async function isUsable(editor: Editor) {
  await editor.isAccessible();
  await editor.fitsPhone();
}

test("an automation is made from an example, scheduled, published and switched off @firefox", async ({
  editor,
  page,
}) => {
  const api = await editor.api();
  await editor.visit(api, "/");
  await page.getByRole("button", { name: /rules/i }).first().click();
  await editor.checked();
  await expect(page.getByText(/^at most \$0\.\d+ a run$/)).toBeVisible();
  await page.getByRole("button", { name: "Starts by hand" }).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Name").fill("Утро 1");
  await editor.button("Save", dialog).click();
  await expect(page).toHaveURL(/#\/graph\/%D0%A3.*%201$/);

  await page.getByRole("button", { name: "Starts by hand Add a trigger" }).click();
  await dialog.getByLabel("Repeat").selectOption("Monday to Friday");
  await dialog.getByLabel("Time", { exact: true }).fill("08:30");
  const inWords = "At 8:30, Monday through Friday (Europe/Paris)";
  await expect(editor.region("Coming times")).toContainText(inWords);
  await expect(editor.rows("").filter({ hasText: /day, .* 8:30\sAM$/ })).toHaveCount(5);
  await isUsable(editor);
  await editor.button("Turn on").click();
  await expect(page.getByRole("button", { name: inWords })).toContainText("Next: ");
  await expect(page.getByText("Live", { exact: true })).toBeVisible();
  await editor.run();
  await isUsable(editor);

  const trigger = async () =>
    (await api.call<{ triggers: Trigger[] }>("GET", "triggers")).triggers[0];
  await editor.button("Arrange automatically").click();
  await editor.select("start");
  await editor.field("Node id").fill("begin");
  await editor.button("Publish").click();
  await editor.noticed("Version 2 is live");
  await api.save("Утро 1", chain([]));

  await editor.goTo("Automations");
  const row = editor.rows("Automations");
  await expect(row).toContainText(`Changes not published${inWords}Completed`);
  await expect(row).toContainText("$0.021 this month");
  await isUsable(editor);
  await row.getByRole("switch").click();
  await expect(row.getByRole("switch")).not.toBeChecked();
  const on = { cron: "30 8 * * 1-5", timezone: "Europe/Paris" };
  expect(await trigger()).toMatchObject({ on, version: 2, enabled: false });

  await page.goBack();
  await expect(editor.title).toHaveText("Утро 1v3");
});

test("a webhook's address starts a run", async ({ editor, page }) => {
  const api = await editor.api();
  await api.save("lead", chain([]));
  await editor.visit(api, "/automations");
  await editor.button("Add a trigger").click();
  await editor.radio("Trigger", "On a webhook").check();
  await editor.button("Turn on").click();
  await page.request.post(await page.getByLabel("Address").inputValue(), { data: {} });
  await editor.button("Close").click();
  await expect(editor.rows("Automations")).toContainText("When its webhook is calledCompleted");
});

test("runs are live, filtered by their address, retried and continued @firefox", async ({
  editor,
  page,
  server,
}) => {
  const api = await editor.api("tight");
  await editor.visit(api, "/runs");
  await expect(page.getByText("Nothing has run yet")).toBeVisible();
  const graphs = {
    replies: twoReplies,
    sync: chain([stage("crm", "FlakyStage", { file: "crm-is-up" })]),
    nap: chain([{ id: "later", type: "sleep", for: "3d" }]),
    ask: chain([stage("ask", "AskNameStage")]),
  };
  for (const [name, pipeline] of Object.entries(graphs)) {
    await api.save(name, pipeline);
    await api.run({ name, wait: name === "ask" ? 0 : 60 });
  }
  const rows = editor.rows("Runs");
  await expect(rows).toHaveText([
    /^ask v1.*Waiting/,
    /^nap v1.*Sleeping/,
    /^sync v1.*the CRM did not answerRetryFailed/,
    /^replies v1.*ContinueLimit reached\$0\.02$/,
  ]);
  await isUsable(editor);

  await page.getByLabel("State").selectOption("Failed");
  await page.reload();
  await expect(rows).toHaveCount(1);
  await page.goBack();
  await editor.button("Continue").click();
  await expect(editor.region("Run status")).toContainText("There is room again from");
  await isUsable(editor);
  await page.goBack();

  await editor.api("pro");
  server.write("crm-is-up");
  await editor.button("Retry").click();
  await expect(rows.nth(2)).toContainText("Completed");
  await page.getByLabel("Automation", { exact: true }).selectOption("replies");
  await editor.button("Continue").click();
  await expect(rows).toHaveText([/Completed\$0\.04$/]);
});

test("an approver sees the inbox and nothing else @firefox", async ({ editor, page }) => {
  const api = await editor.api();
  await api.save("refunds", review);
  const start = (customer: string) => api.run({ name: "refunds", vars: { order: { customer } } });
  const [first, second] = [await start("Ada"), await start("Bo")];
  await editor.visit(await editor.api("pro", "approver"), "/runs");
  await expect(page).toHaveURL(/#\/inbox$/);
  await expect(page.getByRole("navigation")).toHaveCount(0);
  const cards = page.getByRole("article");
  await expect(cards).toHaveText([/^Refund this order\?refunds.*customerAda/, /customerBo/]);
  await isUsable(editor);

  await cards.first().getByLabel("Yes").check();
  await editor.button("Send the answer", cards.first()).click();
  await expect(cards).toHaveCount(1);
  await expect.poll(async () => (await api.state(first.id)).artifacts).toEqual({ approved: true });

  await cards.getByLabel("Yes").check();
  await api.call("POST", `run/${second.id}/input`, {
    type: "approval",
    payload: { approved: false },
  });
  await editor.button("Send the answer").click();
  await expect(cards.getByRole("alert")).toContainText(/answered first.*Answered by \S+approvedNo/);
  await editor.button("Close").click();
  await expect(page.getByText("Nothing is waiting for you")).toBeVisible();
});

test("a viewer is offered nothing that changes anything", async ({ editor, page }) => {
  const api = await editor.api();
  await api.save("refunds", review);
  await api.run({ name: "refunds" });
  await editor.visit(await editor.api("pro", "viewer"), "/operator");
  const buttons = page.getByRole("main").getByRole("button", { disabled: false });
  for (const [name, text] of [
    ["Automations", "refunds"],
    ["Inbox", "Refund this order?"],
    ["Connections", "CRM_TOKEN"],
  ] as const) {
    await editor.goTo(name);
    await expect(page.getByRole("main")).toContainText(text);
    await expect(buttons).toHaveCount(0);
  }
  await editor.goTo("Automations");
  await page.getByRole("link", { name: "refunds" }).click();
  await editor.opened("refunds");
  await expect(editor.button("Run")).toBeDisabled();
});

test("a key is connected, and never shown", async ({ editor, page }) => {
  const api = await editor.api();
  await api.save("sync", chain([stage("crm", "CrmStage", {}, { length: "length" })], ["length"]));
  await editor.visit(api, "/connections");
  const rows = editor.rows("Connections");
  await expect(rows).toHaveText([/^CRM_TOKENNeeded bysyncNot connected/, /^MAIL_KEYNo automation/]);
  await isUsable(editor);
  await editor.button("Connect", rows.first()).click();
  await page.getByLabel("Key", { exact: true }).fill("twelve chars");
  await page.keyboard.press("Enter");
  await expect(rows.first()).toContainText("syncConnected");
  expect((await api.run({ name: "sync" })).artifacts).toEqual({ length: 12 });
  expect(await page.content()).not.toContain("twelve chars");
  await editor.button("Disconnect").click();
  await editor.button("Disconnect", page.getByRole("dialog", { name: "sync will fail" })).click();
  await expect(rows.first()).toContainText("Not connected");
});

test("an operator signs a tenant up, sells it credit, and suspends it", async ({
  editor,
  page,
  server,
}) => {
  const id = "Ромашка/1";
  await editor.visit(await server.operator(), "/");
  await editor.button("New tenant").click();
  await page.getByLabel("Id", { exact: true }).fill(id);
  await page.getByLabel("Plan").selectOption("prepaid");
  await editor.button("Create").click();
  await page.getByLabel("Amount").fill("0,03");
  await editor.button("Add credit").click();
  await expect(page.getByRole("form", { name: "Credit" })).toContainText("Credit $0.03");
  const overrides = page.getByRole("textbox", { name: "Overrides" });
  await overrides.fill('{"monthly": {"cost": "5"}, "max_runing": 1}');
  await editor.button("Save").click();
  await expect(page.getByRole("alert")).toContainText("max_running");
  await overrides.fill('{"monthly": {"cost": "5"}}');
  await editor.button("Save").click();
  await expect(editor.meter("cost")).toHaveText("cost $0.00/$5.00");
  await isUsable(editor);

  const api = await server.caller(id, "prepaid");
  await api.save("replies", twoReplies);
  const stopped = await api.run({ name: "replies" });
  await api.run({ pipeline: chain([stage("boom", "FailStage", { message: "no luck" })]) });
  await editor.button("Suspend").click();
  await editor.button("Suspend", page.getByRole("dialog")).click();
  await editor.noticed("Saved");
  await page.getByRole("link", { name: "Tenants" }).click();
  await expect(editor.rows("Failed runs").first()).toContainText(`${id} · Unsaved graph`);
  await isUsable(editor);

  await editor.button("Open", editor.rows("Failed runs").first()).click();
  await expect(page.getByText("This account is suspended.")).toBeVisible();
  await expect(editor.region("Run status")).toContainText("no luck");
  await page.goto(`${server.url}/#/runs/${stopped.id}`);
  await expect(editor.region("Run status")).toContainText("needs $0.02, and your credit has $0.01");
  await editor.button("Back to the operator's page").click();
  await expect(editor.button("Reactivate")).toBeVisible();
});

test("usage is drawn by day and by automation, against quotas and credit", async ({
  editor,
  page,
  server,
}) => {
  const api = await editor.api("prepaid");
  const operator = await server.operator();
  const credits = `admin/tenants/${editor.tenant}/credits`;
  await operator.call("POST", credits, { amount: "1" }, { "Idempotency-Key": editor.tenant });
  await api.save("replies", twoReplies);
  await api.run({ name: "replies" });
  await api.run({ name: "replies" });
  await api.run({ pipeline: twoReplies });
  await editor.visit(api, "/usage");
  await expect(editor.region("Spent")).toContainText("$0.12of $50.00 a month");
  await expect(editor.region("Credit left")).toContainText("$0.88");
  await expect(editor.region("By day").getByLabel(/: \$0\.12$/)).toHaveCount(1);
  await expect(editor.region("By automation").getByRole("listitem")).toHaveText([
    "replies $0.08",
    "Unsaved graph $0.04",
  ]);
  await isUsable(editor);
  await page.emulateMedia({ colorScheme: "dark" });
  await editor.isAccessible();
});

test("a page that cannot load says so, and tries again", async ({ editor, page }) => {
  await page.route(/api\/secrets/, (route) =>
    route.fulfill({ status: 500, json: { error: "oops" } }),
  );
  await editor.visit(await editor.api(), "/connections");
  await expect(page.getByRole("alert")).toContainText("This could not be loaded");
  await page.unroute(/api\/secrets/);
  await editor.button("Try again").click();
  await expect(editor.rows("Connections")).toHaveCount(2);
});

test("an event's filter is picked as a rule, and reads as one", async ({ editor, page }) => {
  const api = await editor.api();
  await api.save("large", chain([]));
  await editor.visit(api, "/automations");
  await editor.button("Add a trigger").click();
  await editor.radio("Trigger", "On an event").check();
  await page.getByLabel("Event", { exact: true }).fill("ticket.created");
  const offered = page.getByRole("group", { name: "Only if" }).locator("datalist option");
  await expect(offered.last()).toHaveAttribute("value", "customer.seats");
  await page.getByLabel("Field of the event to test").pressSequentially("customer.seats");
  await page.getByLabel("Test", { exact: true }).selectOption("is at least");
  await page.getByLabel("Value to compare with").fill("10");
  await editor.isAccessible();
  await editor.button("Turn on").click();
  await page.getByRole("button", { name: "if customer.seats is at least 10" }).click();
  await editor.radio("How to write: Only if (optional)", "Expression").check();
  await expect(page.getByRole("textbox", { name: "Only if" })).toHaveValue(
    "data.customer.seats >= 10",
  );
  for (const [seats, count] of [
    [9, 0],
    [10, 1],
  ] as const) {
    const event = { type: "ticket.created", data: { customer: { seats } } };
    expect((await api.call<{ runs: string[] }>("POST", "events", event)).runs).toHaveLength(count);
  }
});
