// An answer that comes late must not undo what the user has done since they asked.
import { expect, test } from "./support/fixtures";
import { chain, large, stage } from "./support/graphs";
import { holdAnswer } from "./support/link";

const START = /api\/run$/;
const SAVE = /api\/pipelines\/mine$/;

const withValue = (value: string) =>
  chain([stage("a", "SetValueStage", { value }, { value: "answer" })], ["answer"]);

test("a run leads the view to where it stops, unless the user has moved it", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  const { nodes } = large(100);
  await editor.import({ nodes: nodes.with(-1, { id: "done", type: "wait", input: "answer" }) });
  const start = await holdAnswer(page, "POST", START);
  await editor.button("Run").click();
  await expect(editor.phase).toHaveText("Starting…");
  await editor.button("Zoom in").click();
  await start.release();
  await expect(editor.phase).toHaveText("Waiting");
  await expect(editor.node("a0")).toBeInViewport();

  await editor.button("Close this run").click();
  await editor.run("Waiting");
  await expect(editor.node("done")).toBeInViewport();
});

test("a run that starts late leaves the form that is being typed in", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(withValue("old"));
  const start = await holdAnswer(page, "POST", START);
  await editor.button("Run").click();
  await editor.select("a");
  await editor.field("value").fill("new");
  await start.release();
  await expect(editor.card("done")).toHaveAttribute("data-status", "visited");
  await expect(editor.field("value")).toBeFocused();
});

test("a run that starts late is not shown on another graph", async ({ editor, page }) => {
  await editor.signIn("pro");
  const start = await holdAnswer(page, "POST", START);
  await editor.button("Run").click();
  await editor.startAnew();
  await start.release();
  await editor.tab("History");
  await expect(editor.region("Past runs").getByRole("button")).toHaveAttribute(
    "aria-current",
    "false",
  );
});

test("of two past runs, the one picked last opens", async ({ editor, page }) => {
  await editor.signIn("pro");
  for (const value of ["older", "newer"]) {
    await editor.import(withValue(value));
    await editor.run();
  }
  await editor.tab("History");
  const runs = editor.region("Past runs").getByRole("button");
  const newer = await holdAnswer(page, "GET", /\/pipeline$/);
  await runs.nth(0).click();
  await newer.served;
  await runs.nth(1).click();
  await expect(editor.region("Artifacts")).toContainText("older");
  await newer.release();
  expect(await editor.export()).toEqual(withValue("older"));
  await expect(editor.region("Artifacts")).toContainText("older");
});

test("a late answer to Resume does not bring an ended run back", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(withValue("one"));
  await editor.radio("Pause before each node", "0.25 s").check();
  await editor.button("Step").click();
  await expect(editor.phase).toHaveText("Paused");
  const resume = await holdAnswer(page, "POST", /\/control$/);
  await editor.button("Resume").click();
  await expect(editor.card("done")).toHaveAttribute("data-status", "visited");
  await resume.release();
  await expect(editor.phase).toHaveText("Completed");
});

test("an edit stays in its box on its way, and F10 sends one", async ({ editor, page }) => {
  await editor.signIn("basic");
  for (const next of ["start", "load"]) {
    await editor.button("Step").click();
    await expect(editor.card(next)).toHaveAttribute("data-status", "paused");
  }
  const ticket = editor.field("ticket_id");
  const edit = await holdAnswer(page, "POST", /\/vars$/);
  await ticket.fill("T-1002");
  await ticket.press("Enter");
  await expect(ticket).toHaveValue("T-1002");
  await ticket.fill("T-1001");
  await ticket.press("F10");
  await edit.release();
  await expect(editor.field("subject")).toHaveValue("Charged twice this month");
});

test("a half-typed answer outlasts a look at a node", async ({ editor }) => {
  await editor.signIn("pro");
  await editor.import(chain([stage("ask", "AskNameStage")]));
  await editor.button("Run").click();
  await editor.field("name").fill("Ada");
  await editor.select("start");
  await editor.tab("Run");
  await expect(editor.field("name")).toHaveValue("Ada");
});

test("slow saves follow each other, and name no other document", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.importText(JSON.stringify(withValue("one")), "mine.json");
  await editor.opened("mine");
  await editor.button("Save").click();
  await editor.button("Save", page.getByRole("dialog")).click();
  await expect(editor.title).toHaveText("minev1");

  await editor.select("a");
  async function saveWith(value: string) {
    await editor.field("value").fill(value);
    await editor.button("Save").click();
  }
  const second = await holdAnswer(page, "PUT", SAVE);
  await saveWith("two");
  await saveWith("three");
  await second.release();
  await expect(editor.title).toHaveText("minev3");

  const fourth = await holdAnswer(page, "PUT", SAVE);
  await saveWith("four");
  await editor.menu("New");
  await editor.button("Discard").click();
  await editor.opened("Untitled");
  await fourth.release();
  await editor.noticed("Saved mine, version 4");
  await expect(editor.title).toHaveText("Untitled");
});
