// What the page says of a run, a plan and the server is so.
import { ru } from "../src/i18n/ru";
import { Editor } from "./support/editor";
import { expect, test } from "./support/fixtures";
import { chain, stage } from "./support/graphs";

const gated = (file: string) =>
  chain([stage("gate", "GateStage", { file }), stage("after", "LogStage", { message: "" })]);
const effort = (amount: number) =>
  chain([stage("work", "EffortStage", { "amount.$": `vars.?none.orValue(${amount})` })]);
const BUSY = { status: 503, json: { error: "the database cannot be reached", problems: [] } };

test("a stopped run shows what ran, what was cut off and what never began", async ({
  editor,
  server,
}) => {
  await editor.signIn("pro");
  await editor.import(gated("stop"));
  await editor.run("Running");
  await editor.tab("Streamed text");
  await expect(editor.page.getByRole("log")).toContainText("before");
  await editor.button("Stop").click();
  await expect(editor.node("gate")).toContainText("Not finished");
  await expect(editor.card("start")).toHaveAttribute("data-status", "visited");

  await editor.run("Running");
  await expect(editor.page.getByRole("log")).toContainText("before");
  await editor.button("Pause").click();
  await expect(editor.region("Run status")).toContainText("It will pause as soon as the step");
  server.write("stop");
  await expect(editor.card("after")).toHaveAttribute("data-status", "paused");
  await editor.button("Stop").click();
  await expect(editor.card("after")).toHaveAttribute("data-status", "unvisited");
  await expect(editor.card("gate")).toHaveAttribute("data-status", "visited");
});

test("a stage that a restart cut off is shown once", async ({ editor, page, server }) => {
  await editor.signIn("pro");
  await editor.import(gated("restart"));
  await editor.run("Running");
  await editor.tab("Streamed text");
  await expect(page.getByRole("log")).toContainText("before");
  await server.stop();
  server.write("restart");
  await server.start();
  await expect(editor.card("done")).toHaveAttribute("data-status", "visited");
  await expect(page.getByRole("log")).toHaveText("gatebefore after");
  await expect(page.getByRole("tab", { name: "Steps" })).toHaveText("Steps4");
});

test("a queued run says so, and six more tabs follow a held one", async ({
  editor,
  context,
  server,
}) => {
  const api = await editor.api("tight");
  const held = await api.run({ pipeline: gated("queue"), wait: 0 });
  await editor.signIn("tight");
  await editor.import(chain([]));
  await editor.run("Queued");
  await expect(editor.region("Run status")).toContainText("It starts as soon as there is room");
  await api.call("POST", `run/${held.id}/control`, { action: "pause" });
  server.write("queue");

  const tabs = [];
  for (let count = 0; count < 6; count++) {
    const tab = new Editor(await context.newPage(), server, editor.tenant);
    await tab.visit(api, `/runs/${held.id}`);
    await tab.button("Show on the graph").click();
    await expect(tab.card("after")).toHaveAttribute("data-status", "paused");
    tabs.push(tab);
  }
  await tabs.at(-1)?.button("Resume").click();
  for (const tab of tabs) await expect(tab.phase).toHaveText("Completed");
});

test("a limit is told from what passed it, and a preview has its own quotas", async ({
  editor,
  page,
}) => {
  await editor.signIn("tight");
  await editor.import(effort(0.1033));
  await editor.run("Limit reached");
  await expect(editor.region("Run status")).toContainText(
    "effort would reach 0.103, and the plan allows 0.1 a run.",
  );
  await page.getByRole("combobox", { name: "Plan" }).selectOption("basic");
  await editor.tab("Plan");
  await expect(editor.region("Quotas of a month")).toContainText("on basicreplies_sent 500");
  await expect(editor.region("Usage this month")).toBeHidden();
});

test("one refusal at load or of a check is tried again", async ({ editor, page }) => {
  await page.route(/api\/meta/, (route) => route.fulfill(BUSY), { times: 1 });
  await editor.visit(await editor.api(), "/graph");
  await editor.checked();

  await page.route(/api\/validate/, (route) => route.fulfill(BUSY));
  await editor.importText(JSON.stringify(chain([stage("a", "NoSuchStage")])));
  await expect(editor.status).toContainText("The graph could not be checked.");
  await page.unroute(/api\/validate/);
  await expect(editor.status).toContainText("NoSuchStage");
});

test("a token whose plan is gone leads to the sign-in", async ({ editor, page, server }) => {
  const api = await editor.api("fleeting");
  await server.stop();
  server.configure((toml) => toml.replace("[plans.fleeting]", ""));
  await server.start();
  await editor.visit(api, "/");
  await expect(page.getByRole("dialog")).toContainText("'fleeting' is no longer offered");
  await expect(page.getByLabel("Access token")).toBeVisible();
});

test("a pause that timed out says why the run stopped", async ({ editor, page }) => {
  const api = await editor.api();
  const patience = (seconds: number) => chain([stage("set", "PatienceStage", { seconds })]);
  const { id } = await api.run({ pipeline: patience(0), breakpoints: ["done"] });
  await api.run({ pipeline: patience(600) });
  await editor.visit(api, `/runs/${id}`);
  await expect(
    page.getByText("It was stopped because it stood paused for too long."),
  ).toBeVisible();
});

test.describe("in Russian", () => {
  test.use({ locale: "ru" });

  test("limits and meters are whole sentences", async ({ editor }) => {
    editor.t = ru;
    await editor.signIn("basic");
    await editor.tab(ru.side.plan);
    const limits = editor.region(ru.plan.limits);
    await expect(limits).toContainText("этапы одновременно 2");
    await expect(limits).not.toContainText(/steps|seconds|frame_bytes|max_/);
  });
});
