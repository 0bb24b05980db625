// A run does what the person chose, once.
import type { Page } from "@playwright/test";
import { expect, test } from "./support/fixtures";
import { chain, forEach, review, stage, twoReplies } from "./support/graphs";

const START = /api\/run$/;

const cardWith = (page: Page, text: string) => page.getByRole("article").filter({ hasText: text });
const copy = stage("copy", "SetValueStage", { "value.$": "vars.item" }, { value: "seen" });

test("each form stands over its own item's data", async ({ editor, page }) => {
  await editor.signIn("pro");
  const ask = { id: "ask", type: "wait", input: "approval", outputs: { ok: "seen" } };
  await editor.import({ ...forEach(["T-1002", "T-1003"], ask), variables: { seen: "bool" } });
  await editor.run("Waiting");
  for (const [item, choice] of [
    ["T-1003", "No"],
    ["T-1002", "Yes"],
  ] as const) {
    await cardWith(page, item).getByLabel(choice, { exact: true }).check();
    await editor.button("Send the answer", cardWith(page, item)).click();
  }
  await expect(editor.region("Artifacts")).toContainText("[true,false]");
});

test("whoever answers second is told who answered what", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(review);
  await editor.run("Waiting");
  await editor.radio("approved", "No").check();
  const other = await editor.api("pro", "runner");
  const [{ id } = { id: "" }] = await other.runs();
  await other.call("POST", `run/${id}/input`, { type: "approval", payload: { approved: true } });
  const { subject } = await other.call<{ subject: string }>("GET", "caller");
  await expect(page.getByRole("alert")).toContainText(
    `Someone else answered first, so your answer was not used.Answered by ${subject}approvedYes`,
  );
  await expect(editor.region("Answers")).toContainText(subject);
});

test("an edit that does not get through is kept, and Resume waits", async ({ editor, page }) => {
  await editor.signIn("pro");
  const read = stage("read", "SetValueStage", { "value.$": "vars.send" }, { value: "sent" });
  await editor.import({ ...chain([read], ["sent"]), variables: { send: "bool" } });
  await editor.field("Starting value of send").fill("true");
  await editor.button("Step").click();
  const [box, fault] = [editor.field("send"), editor.region("Variables").getByRole("alert")];
  await box.fill("False");
  await editor.button("Resume").click();
  await expect(fault).toHaveText("send was not changed: the run does not accept this value.");
  await editor.noticed("A variable was not changed. Correct it, or take the change back.");
  await expect(box).toHaveValue("False");
  await expect(editor.phase).toHaveText("Paused");

  await page.route(/\/vars$/, (route) => route.abort(), { times: 1 });
  await box.fill("false");
  await box.press("Enter");
  await expect(fault).toHaveText("send was not changed: The server cannot be reached.");
  await editor.button("Resume").click();
  await expect(editor.region("Artifacts")).toContainText("sentfalse");
});

test("an edit stays with its pass through a restart", async ({ editor, server }) => {
  await editor.signIn("pro");
  await editor.import(forEach(["a", "b", "c"], copy));
  await editor.button("Breakpoint", editor.node("copy")).click();
  await editor.run("Paused");
  await editor.button("Resume").click();
  await expect(editor.field("item")).toHaveValue("b");
  const saved = editor.page.waitForResponse(/\/vars$/);
  await editor.field("item").fill("edited");
  await editor.field("item").press("Enter");
  await saved;
  await server.stop();
  await server.start();
  await editor.noticed("Connected again");
  const api = await editor.api();
  await expect.poll(async () => (await api.runs())[0]?.waiting).toBe(true);
  await editor.button("Breakpoint", editor.node("copy")).click();
  await editor.button("Resume").click();
  await expect(editor.region("Artifacts")).toContainText('["a","edited","c"]');
  await expect(editor.node("copy")).toContainText("×3");
});

test("a double click, a lost reply and a step too many start one run each", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.import(chain([]));
  const api = await editor.api();
  await editor.button("Run").evaluate(async (button: HTMLElement) => {
    button.click();
    await new Promise((later) => setTimeout(later, 300));
    button.click();
  });
  await expect(editor.phase).toHaveText("Completed");
  await editor.button("Close this run").click();
  expect(await api.runs()).toHaveLength(1);

  await page.route(START, (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await editor.button("Run").click();
  await editor.noticed("The server cannot be reached.");
  await editor.run();
  await editor.button("Close this run").click();
  expect(await api.runs()).toHaveLength(2);

  for (const next of ["start", "done"]) {
    await page.keyboard.press("F10");
    await expect(editor.card(next)).toHaveAttribute("data-status", "paused");
  }
  await page.keyboard.press("F10");
  await expect(editor.phase).toHaveText("Completed");
  await page.keyboard.press("F10");
  await expect(editor.button("Step")).toBeDisabled();
  await expect(editor.phase).toHaveText("Completed");
  expect(await api.runs()).toHaveLength(3);
});

test("the dots are the run's breakpoints", async ({ editor, page }) => {
  await editor.signIn("basic");
  await editor.import(twoReplies);
  await editor.run("Limit reached");
  await editor.button("Breakpoint", editor.node("done")).click();
  await editor.api("pro");
  await editor.button("Continue the run").click();
  await expect(editor.card("done")).toHaveAttribute("data-status", "paused");

  await editor.startAnew();
  await editor.tab("History");
  await editor.region("Past runs").getByRole("button", { name: "Paused" }).click();
  await expect(page.getByRole("button", { name: "Breakpoint", pressed: true })).toHaveCount(1);
  await expect(editor.button("Breakpoint", editor.node("done"))).toHaveAttribute(
    "aria-pressed",
    "true",
  );
});

test("a pipeline that was deleted meanwhile still runs from the screen", async ({ editor }) => {
  const api = await editor.api();
  await api.save("gone", chain([]));
  await editor.visit(api, "/graph/gone");
  await editor.opened("gone");
  await api.call("DELETE", "pipelines/gone");
  await editor.run();
});
