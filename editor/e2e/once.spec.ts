// What a person asks for happens once, to the thing that they meant, whatever moves or gets lost.
import type { Page } from "@playwright/test";
import { expect, test } from "./support/fixtures";
import { chain, review, stage } from "./support/graphs";

const notice = chain([{ id: "ask", type: "wait", input: "seen", prompt: "Send it?" }]);

const lookUp = {
  ...chain(
    [stage("read", "SetValueStage", { "value.$": "vars.order" }, { value: "seen" })],
    ["seen"],
  ),
  variables: { order: "string" },
};

/** The next such request is carried out, and its reply never comes. */
const loseReply = (page: Page, address: RegExp) =>
  page.route(address, (route) => route.fetch().then(() => route.abort()), { times: 1 });

test("a question that slides under the pointer takes no click", async ({ editor, page }) => {
  const api = await editor.api();
  const [first, second] = [
    await api.run({ pipeline: notice }),
    await api.run({ pipeline: notice }),
  ];
  await page.clock.install();
  await editor.visit(api, "/inbox");
  const send = editor.button("Send the answer");
  await expect(send.last()).toBeEnabled();
  await page.clock.pauseAt(Date.now() + 600_000);
  await send.first().click();
  await expect(send).toHaveCount(1);
  await expect(send).toBeDisabled();
  await page.clock.resume();
  await expect(send).toBeEnabled();
  await expect.poll(async () => (await api.state(first.id)).status).toBe("finished");
  expect((await api.state(second.id)).status).toBe("waiting");
});

test("a failed run that a new one pushes down takes no click", async ({ editor, page }) => {
  const api = await editor.api();
  await api.run({ pipeline: lookUp });
  await page.clock.install();
  await editor.visit(api, "/runs");
  const retry = editor.button("Retry");
  await expect(retry).toBeEnabled();
  await page.clock.pauseAt(Date.now() + 600_000);
  await api.run({ pipeline: lookUp });
  await expect(async () => {
    await page.clock.runFor(300);
    await page.evaluate(() => fetch("healthz").then(() => null));
    // The new row may come while its run is still at work, and so with no button.
    await expect(editor.rows(editor.t.nav.runs)).toHaveCount(2, { timeout: 200 });
  }).toPass({ intervals: [0] });
  await expect(retry.last()).toBeDisabled();
  await page.clock.resume();
  await expect(retry).toHaveCount(2);
  await expect(retry.last()).toBeEnabled();
});

test("an answer names what it lacks, and is not its own rival", async ({ editor, page }) => {
  const api = await editor.api();
  await api.run({ pipeline: review });
  await editor.visit(api, "/inbox");
  const [send, fault] = [
    editor.button("Send the answer"),
    page.getByRole("article").getByRole("alert"),
  ];
  await send.click();
  await expect(fault).toHaveText("Still to answer: approved.");
  await page.getByLabel("Yes").check();
  await loseReply(page, /\/input$/);
  await send.click();
  await expect(fault).toHaveText("The server cannot be reached.");
  await send.click();
  await expect(page.getByText("Nothing is waiting for you")).toBeVisible();
});

test("a trigger asks for its inputs, and a lost reply makes no second", async ({
  editor,
  page,
}) => {
  const api = await editor.api();
  await api.save("orders", lookUp);
  await editor.visit(api, "/automations");
  await editor.button("Add a trigger").click();
  await page.getByLabel("Starting value of order").fill("1001");
  await loseReply(page, /api\/triggers\/./);
  await editor.button("Turn on").click();
  await expect(page.getByRole("dialog")).toContainText("The server cannot be reached.");
  await editor.button("Turn on").click();
  await expect(page.getByRole("dialog")).toBeHidden();
  expect(await api.call("GET", "triggers")).toMatchObject({
    triggers: [{ vars: { order: "1001" } }],
  });
});

test("Run after a lost reply and a reload finds the first run", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(lookUp);
  await editor.field("Starting value of order").fill("1001");
  await loseReply(page, /api\/run$/);
  await editor.button("Run").click();
  await editor.noticed("The server cannot be reached.");
  await page.reload();
  await editor.run();
  const api = await editor.api();
  expect(await api.runs()).toHaveLength(1);

  await editor.button("Close this run").click();
  await editor.run();
  expect(await api.runs()).toHaveLength(2);
});

test("Run in the list asks for inputs, and words a refusal", async ({ editor, page }) => {
  const api = await editor.api();
  await api.save("orders", lookUp);
  await api.save("refunds", chain([{ id: "nap", type: "sleep", for: 1 }]));
  await editor.visit(await editor.api("basic"), "/automations");
  const rows = editor.rows("Automations");
  await editor.button("Run", rows.last()).click();
  await editor.noticed(
    "The server refuses a graph with errors.\nnap: node type 'sleep' is not allowed by the plan",
  );
  await editor.api("pro");
  await editor.button("Run", rows.first()).click();
  await page.getByLabel("Starting value of order").fill("1001");
  await editor.isAccessible();
  await editor.button("Run", page.getByRole("dialog")).click();
  await expect(editor.phase).toHaveText("Completed");
  const runs = await Promise.all((await api.runs()).map(({ id }) => api.state(id)));
  expect(runs).toMatchObject([{ artifacts: { seen: "1001" } }]);
});
