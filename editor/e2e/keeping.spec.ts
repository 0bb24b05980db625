// Work is never lost or bent: not by undo, half-typed text, a second tab or a save that fails.
import type { Page } from "@playwright/test";
import type { Caller } from "../src/api/types";
import { Api } from "./support/api";
import { Editor } from "./support/editor";
import { expect, test } from "./support/fixtures";
import { chain, stage } from "./support/graphs";

const withValue = (value: string) => chain([stage("a", "SetValueStage", { value })]);
const jsonOf = (page: Page) => page.getByRole("textbox", { name: "Pipeline JSON" });

async function saveAs(editor: Editor, name: string) {
  await editor.button("Save").click();
  await editor.page.getByRole("dialog").getByLabel("Name").fill(name);
  await editor.page.keyboard.press("Enter");
  await expect(editor.title).toHaveText(`${name}v1`);
}

test("the toolbar, the boxes and the JSON text share one history", async ({ editor, page }) => {
  await editor.signIn("pro");
  const graph = chain([stage("a", "SetValueStage", { "value.$": "1" })]);
  await editor.import(graph);
  await editor.select("a");
  const expression = page.getByRole("textbox", { name: "value", exact: true });
  await expression.press("End");
  await page.keyboard.insertText(" + 2");
  await editor.button("Undo").click();
  await expression.press("Control+Z");
  await expect(expression).toHaveText("1");
  await expression.press("Control+Shift+Z");
  await expect(expression).toHaveText("1 + 2");

  await editor.button("JSON").click();
  await jsonOf(page).press("Control+End");
  await page.keyboard.insertText("oops");
  await jsonOf(page).press("Control+Z");
  await expect(jsonOf(page)).not.toContainText("oops");
  await editor.field("next").selectOption("start");
  await editor.field("next").press("Control+Z");
  await jsonOf(page).press("Control+Z");
  expect(await editor.export()).toEqual(graph);
});

test("JSON that does not parse is kept, and commands wait for it", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(withValue("one"));
  await saveAs(editor, "held");
  await editor.select("done");
  const result = page.getByRole("textbox", { name: "Result" });
  await result.press("Control+A");
  await page.keyboard.insertText('{"status": ');

  const sent: string[] = [];
  page.on("download", () => sent.push("export"));
  page.on("request", (request) => {
    if (/api\/(run|pipelines\/held)$/.test(request.url()) && request.method() !== "GET")
      sent.push(request.url());
  });
  const commands = [
    () => page.keyboard.press("Control+S"),
    () => editor.button("Run").click(),
    () => editor.menu("Export JSON"),
  ];
  for (const command of commands) {
    await editor.select("a");
    await command();
    await expect(result).toHaveText('{"status": ');
  }
  await editor.select("a");
  await page.keyboard.press("Delete");
  await expect(editor.region("Unfinished JSON").getByRole("alert")).toBeVisible();
  await page.reload();
  await editor.button("Show it").click();
  expect(sent).toEqual([]);
  await result.press("Control+End");
  await page.keyboard.insertText("7}");
  await page.keyboard.press("Control+S");
  await expect(editor.title).toHaveText("heldv2");
  expect((await editor.export()).nodes[2]?.result).toEqual({ status: 7 });

  await editor.button("JSON").click();
  await jsonOf(page).press("Control+Home");
  await page.keyboard.insertText("oops");
  await editor.button("JSON").click();
  await page.keyboard.press("Control+S");
  await expect(jsonOf(page)).toContainText("oops{");
  await editor.button("Discard it").click();
  await expect(editor.title).toHaveText("heldv2");
});

test("each tab keeps its draft, until its owner signs out", async ({ editor, page, context }) => {
  const token = await editor.signIn("pro");
  async function newTab() {
    const tab = new Editor(await context.newPage(), editor.server, editor.tenant);
    await tab.visit({ token }, "/graph");
    await tab.checked();
    return tab;
  }
  async function type(tab: Editor, value: string) {
    await tab.import(withValue(""));
    await tab.select("a");
    await tab.field("value").fill(value);
  }
  const drafts = () => page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));
  await type(editor, "first tab");
  await expect.poll(drafts).toContain("first tab");
  const second = await newTab();
  await type(second, "second tab");
  await expect.poll(drafts).toContain("second tab");
  await editor.field("value").fill("first tab again");
  await second.page.close();
  await page.reload();
  expect(await editor.export()).toEqual(withValue("first tab again"));

  await editor.menu("Open…");
  await editor.region("Unsaved, from other tabs").getByText("imported").click();
  await editor.button("Discard", page.getByRole("dialog", { name: /^Discard/ })).click();
  await editor.select("a");
  await expect(editor.field("value")).toHaveValue("second tab");

  await editor.button(editor.t.settings.label).click();
  await editor.button(editor.t.token.signOut).click();
  await editor.button(editor.t.token.signOut, page.getByRole("dialog")).click();
  await expect(page.getByLabel(editor.t.token.label)).toBeVisible();
  expect(await drafts()).not.toContain(" tab");
});

test("a save that fails says so until one goes through", async ({ editor, page }) => {
  const headers = { Authorization: await editor.signIn("pro") };
  const address = `${editor.server.url}/api/pipelines/mine`;
  const warning = editor.region("Not saved");
  await editor.import(withValue("one"));
  await saveAs(editor, "mine");
  await page.keyboard.press("Control+S");
  await editor.noticed("Nothing has changed since version 1 of mine");

  await editor.select("a");
  await editor.field("value").fill("");
  await page.keyboard.press("Control+S");
  await expect(warning).toContainText("Put the graph's errors right first: a: stage");
  await editor.field("value").fill("two");
  await page.request.put(address, { headers, data: { pipeline: withValue("theirs") } });
  await editor.button("Save again").click();
  await editor.button("Cancel").click();
  await expect(warning).toContainText("someone else has saved a newer version");

  await page.request.delete(address, { headers });
  await editor.button("Save again").click();
  await expect(editor.title).toHaveText("minev3");
  await expect(warning).toBeHidden();
  await page.request.delete(address, { headers });
  await page.keyboard.press("Control+S");
  await expect(editor.title).toHaveText("minev4");
});

test("a box that is cleared and retyped, or changes its kind, leaves no trace", async ({
  editor,
}) => {
  await editor.signIn("pro");
  await editor.openExample("support-bot");
  const before = await editor.exportText();
  await editor.select("send");
  await editor.field("ticket_id").clear();
  await editor.field("ticket_id").pressSequentially("ticket_id");
  await editor.radio("Source of reply", "Value").check();
  await editor.field("reply").fill("typed");
  await editor.radio("Source of reply", "Variable").check();
  await expect(editor.field("reply")).toHaveValue("reply");
  await editor.radio("Source of reply", "Value").check();
  await expect(editor.field("reply")).toHaveValue("typed");
  await editor.radio("Source of reply", "Variable").check();
  await editor.select("load");
  await editor.field("Variable for subject").clear();
  await editor.field("Variable for subject").press("Enter");
  await editor.field("Variable for subject").fill("subject");
  expect(await editor.exportText()).toBe(before);

  await editor.field("Stage").last().selectOption("ClassifyByRulesStage");
  await expect(editor.region("Stage")).toContainText("ticket_id, subject, text, language");
  await editor.button("Remove them").click();
  expect(Object.keys((await editor.export()).nodes[1] ?? {})).toEqual([
    "id",
    "type",
    "stage",
    "next",
  ]);
});

test("a renamed variable or subpipeline is followed, and undo shows where", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.openExample("support-bot");
  const before = await editor.exportText();
  async function rename(field: string, name: string) {
    await editor.field(field).fill(name);
    await page.keyboard.press("Enter");
  }
  await editor.field("Starting value of ticket_id").fill("T-1003");
  await editor.select("start");
  await rename("Name 1", "ticket");
  await editor.select("rules_triage");
  await rename("Variable for urgency", "срочность");
  await editor.select("draft");
  await rename("Name of the subpipeline", "writer");
  await editor.node("draft").dblclick();
  await editor.select("model_reply");
  await rename("Variable for reply", "letter");
  await editor.button("Main graph").click();
  await editor.checked();
  await expect(editor.status).toContainText("Fits plan 'pro'");
  await editor.run();
  await expect(editor.region("Artifacts")).toContainText(/срочность(low|normal|high)/);
  await expect(editor.field("Starting value of ticket")).toHaveValue("T-1003");

  await editor.button("Undo").click();
  await expect(editor.node("model_reply")).toBeVisible();
  for (let i = 0; i < 3; i++) await editor.button("Undo").click();
  expect(await editor.exportText()).toBe(before);
  await expect(editor.field("Starting value of ticket_id")).toHaveValue("T-1003");
});

test("a copied call shares its subpipeline, and brings what that one calls", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  const calling = (name: string) =>
    chain([{ id: `to_${name}`, type: "subpipeline", subpipeline_id: name }]);
  const subpipelines = { outer: calling("inner"), inner: withValue("x") };
  await editor.import({ ...calling("outer"), subpipelines });
  await editor.select("to_outer");
  await page.keyboard.press("Control+C");
  await editor.node("to_outer").dblclick();
  await editor.select("to_inner");
  await page.keyboard.press("Control+D");
  await expect(editor.node("to_inner_2")).toBeVisible();
  expect((await editor.exportText()).match(/"subpipelines"/g)).toHaveLength(1);

  await editor.menu("New");
  await editor.button("Discard").click();
  await editor.select("start");
  await page.keyboard.press("Control+V");
  await expect(editor.node("to_outer")).toBeVisible();
  expect((await editor.export()).subpipelines).toEqual(subpipelines);
});

test("a viewer at the same browser neither sees nor spoils a draft", async ({ editor }) => {
  const api = await editor.api();
  await api.save("mine", chain([]));
  await editor.visit(api, "/graph/mine");
  await editor.select("start");
  await editor.button("Sleep", editor.palette).click();
  await editor.visit(await editor.api("pro", "viewer"), "/graph/mine");
  await expect(editor.title).toHaveText("minev1");
  await editor.button("Wait", editor.palette).click();
  await editor.visit(api, "/graph/mine");
  await expect(editor.title).toHaveText("minev1edited");
  expect((await editor.export()).nodes.map(({ type }) => type).sort()).toEqual([
    "entry",
    "sleep",
    "terminal",
  ]);
});

test("another author at the same browser gets no draft of the first", async ({ editor, page }) => {
  const token = await editor.signIn("pro");
  await editor.import(withValue("private"));
  await editor.select("a");
  await editor.field("value").fill("still private");
  for (const tenant of [editor.tenant, `${editor.tenant}-other`]) {
    await editor.visit(await editor.server.caller(tenant, "pro"), "/graph");
    await editor.opened("support-bot");
    await editor.menu("Open…");
    await expect(editor.region(editor.t.library.examples)).toBeVisible();
    await expect(editor.region("Unsaved, from other tabs")).toBeHidden();
  }
  await editor.visit({ token }, "/graph");
  await editor.opened("imported");
  expect(await editor.export()).toEqual(withValue("still private"));

  // Work that is on screen when its token ends goes on under the next.
  const [operator, tokens] = [
    await editor.server.operator(),
    `admin/tenants/${editor.tenant}/tokens`,
  ];
  const { subject } = await new Api(editor.server.url, token).call<Caller>("GET", "caller");
  await operator.call("DELETE", `${tokens}/${subject ?? ""}`);
  await editor.button("Run").click();
  await page.getByLabel(editor.t.token.label).fill((await editor.api()).token);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await editor.opened("imported");
  expect(await editor.export()).toEqual(withValue("still private"));
});

test("a draft that version 0.1.0 kept still opens", async ({ editor, page }) => {
  const source = { name: "old" };
  const draft = {
    document: withValue("kept"),
    source,
    changed: true,
    vars: {},
    breakpoints: [],
    run: null,
  };
  await page.goto(`${editor.server.url}/healthz`);
  await page.evaluate(
    ([key = "", text = ""]) => localStorage.setItem(key, text),
    [`stageflow.draft.${editor.tenant}`, JSON.stringify(draft)],
  );
  await editor.signIn("pro");
  expect(await editor.export()).toEqual(withValue("kept"));
});
