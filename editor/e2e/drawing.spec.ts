import { expect, test } from "./support/fixtures";
import { chain, large, stage } from "./support/graphs";

const three = chain([stage("a", "SetValueStage", { value: 1 }, { value: "answer" })], ["answer"]);

test("a graph is built from nothing and run", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.startAnew();
  await editor.select("start");
  await editor.button("Add a variable").first().click();
  await page.keyboard.type("who\n");
  await editor.field("who").fill("Ada");

  await editor.palette.getByRole("searchbox").fill("templ");
  await editor.button("TemplateStage", editor.palette).click();
  await editor.field("template").fill("Hello, {who}");
  await editor.field("Variable for value").fill("greeting");

  await editor.palette.getByRole("searchbox").clear();
  await editor.drag(editor.button("Terminal", editor.palette), editor.node("template"), {
    x: 60,
    y: 160,
  });
  await editor.field("Artifacts").getByRole("combobox").pressSequentially("greeting\n");
  await editor.drag(editor.node("template").locator(".source"), editor.node("done"));
  await expect(editor.status).toHaveText("Fits plan 'pro'");

  await editor.run();
  await expect(editor.region("Artifacts")).toContainText("Hello, Ada");
  await expect(editor.card("done")).toHaveAttribute("data-status", "visited");
  const ui = { x: expect.any(Number), y: expect.any(Number) };
  expect((await editor.export()).nodes[1]).toEqual({
    id: "template",
    type: "stage",
    stage: "TemplateStage",
    arguments: { const: { template: "Hello, {who}" }, vars: { who: "who" } },
    outputs: { value: "greeting" },
    next: "done",
    metadata: { ui },
  });
});

test("a graph is built and run with the keyboard alone", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.startAnew();
  await editor.node("start").press("Enter");
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("/");
  await expect(editor.palette.getByRole("searchbox")).toBeFocused();
  await page.keyboard.type("LogStage\nterminal\n");
  await editor.checked();
  await page.keyboard.press("Control+Enter");
  await expect(editor.phase).toHaveText("Completed");
  await expect(editor.meter("steps")).toHaveText("steps 3/5,000");
  expect((await editor.export()).nodes[0]?.metadata).toEqual({ ui: { x: 5, y: 0 } });
});

test("every node type is added, and has a form", async ({ editor }) => {
  await editor.signIn("pro");
  await editor.startAnew();
  const forms = {
    Entry: "Default variables",
    Stage: "Arguments",
    Agent: "Tools",
    Condition: "Condition",
    Switch: "Cases",
    Parallel: "Branches",
    Map: "Items",
    Try: "Handlers",
    Subpipeline: "Inputs",
    Wait: "Question",
    Sleep: "Pause",
    Terminal: "Artifacts",
  };
  for (const [type, section] of Object.entries(forms)) {
    await editor.button(type, editor.palette).click();
    await expect(editor.region(section)).toBeVisible();
  }
  const types = (await editor.export()).nodes.slice(1).map((node) => node.type);
  expect(types).toEqual(Object.keys(forms).map((type) => type.toLowerCase()));
});

test("a new node follows the entry, and says what it still needs", async ({ editor }) => {
  await editor.signIn("pro");
  await editor.startAnew();
  await editor.button("Map", editor.palette).click();
  await expect(editor.link("start", "each")).toBeAttached();
  await expect(editor.status).toHaveText("each.body: must be linked to a node");
  await editor.button("Stage", editor.palette).click();
  await expect(editor.status).toContainText("stage.stage: must not be empty");
});

test("move, rename, copy and delete are undone and redone", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(three);
  await editor.drag(editor.node("a"), editor.node("a"), { x: 150, y: 0 });
  await editor.field("Node id").fill('b "1"');
  await editor.field("Node id").press("Enter");
  await expect(editor.link("start", 'b "1"')).toBeAttached();

  await editor.select('b "1"');
  await page.keyboard.press("Control+C");
  await page.keyboard.press("Control+V");
  await expect(editor.node('b "1"_2')).toBeVisible();
  await editor.select("done");
  await page.keyboard.press("Delete");
  const edited = await editor.export();
  expect(edited.nodes.map(({ id, next }) => [id, next])).toEqual([
    ["start", 'b "1"'],
    ['b "1"', null],
    ['b "1"_2', null],
  ]);

  for (let i = 0; i < 4; i++) await page.keyboard.press("Control+Z");
  expect(await editor.export()).toEqual(three);
  for (let i = 0; i < 4; i++) await page.keyboard.press("Control+Shift+Z");
  expect(await editor.export()).toEqual(edited);
});

test("a node far out of view is found by its id", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(large(500));
  await expect(editor.node("a0")).toBeInViewport();
  await editor.palette.getByRole("searchbox").fill("h41");
  await page.keyboard.press("Enter");
  await expect(editor.node("h41")).toBeInViewport();
  await expect(editor.field("Node id")).toHaveValue("h41");
});

test("a link is selected and deleted", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(three);
  // A straight link has no width, so it is aimed at from the card below it.
  const card = await editor.boxOf(editor.node("done"));
  await page.mouse.click(card.x + card.width / 2, card.y - 14);
  await page.keyboard.press("Delete");
  await expect(editor.link("a", "done")).toHaveCount(0);
  await expect(editor.status).toContainText("done: ");
});

test("bodies are drawn as regions, and a subpipeline opens in place", async ({ editor, page }) => {
  await editor.signIn("pro");
  await expect(page.locator(".region")).toHaveText(["in parallel", "try"]);
  await editor.node("draft").dblclick();
  await expect(editor.node("model_reply")).toBeVisible();
  await editor.button("Main graph").click();
  await expect(editor.node("route")).toBeVisible();
});

test("an expression completes names, and a fault is marked at its place", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.openExample("rules-only");
  await editor.select("can_answer");
  await editor.radio("How to write: Condition", "Expression").check();
  const condition = page.getByRole("textbox", { name: "Condition" });
  await condition.press("Control+A");
  await condition.press("Delete");
  await condition.pressSequentially("vars.urg");
  await page.getByRole("option", { name: "urgency", exact: true }).click();
  await condition.pressSequentially(" == '🙂' ^ 1");
  await expect(condition).toHaveText("vars.urgency == '🙂' ^ 1");
  await editor.checked();
  await expect(condition.locator(".cm-lintRange-error")).toHaveText("^");
  await expect(editor.button("Run")).toBeDisabled();
});

test("the JSON view and the canvas keep in step", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(three);
  await editor.button("JSON").click();
  const text = page.getByRole("textbox", { name: "Pipeline JSON" });
  async function retype(json: string) {
    await text.press("Control+A");
    await text.press("Delete");
    await page.keyboard.insertText(json);
  }
  await editor.select("a");
  await editor.field("value").fill("4242");
  await expect(text).toContainText('"value": 4242');

  await retype('{"nodes": [{"id": "typed", "type": "entry", "next": "gone"}]}');
  await expect(editor.node("typed")).toBeVisible();
  await expect(text.locator(".cm-lintRange-error")).toHaveText('"gone"');
  await retype('{"nodes":\n [,]}');
  await expect(page.getByRole("alert")).toContainText("Line 2, column 3");
  await expect(editor.node("typed")).toBeVisible();

  await retype(
    '{"nodes": [7, null, {"id": [], "type": "constructor"}, {"type": "try", "except": [1]}]}',
  );
  await expect(page.getByRole("contentinfo")).toContainText("4 nodes");
  await expect(page.locator(".card").first()).toBeVisible();
});

test("Enter adds the node that was named, and Escape leads to it", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.startAnew();
  const searchbox = editor.palette.getByRole("searchbox");
  await searchbox.pressSequentially("try\n/map\n");
  await page.keyboard.press("Escape");
  await expect(editor.node("each")).toBeFocused();
  await page.keyboard.press("Delete");
  expect((await editor.export()).nodes.map(({ type }) => type)).toEqual(["entry", "try"]);

  await page.getByRole("combobox", { name: "Plan" }).selectOption("basic");
  await expect(editor.button("Try", editor.palette)).toBeDisabled();
  await searchbox.pressSequentially("try\n");
  await editor.noticed("The plan 'basic' does not include the Try node.");
  expect((await editor.export()).nodes).toHaveLength(2);
});

test("a copy covers no card, and takes the keyboard", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(three);
  await editor.select("a");
  await page.keyboard.press("Control+D");
  await expect(editor.node("a_2")).toBeFocused();
  const first = await editor.boxOf(editor.node("a"));
  const copy = await editor.boxOf(editor.node("a_2"));
  expect(copy.x).toBeGreaterThan(first.x + first.width);
});

test("a breakpoint stays on a node that is renamed", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(three);
  await editor.select("a");
  await page.keyboard.press("b");
  await editor.field("Node id").fill("renamed");
  await page.keyboard.press("Enter");
  await editor.run("Paused");
  await expect(editor.region("Run status")).toContainText("renamed");
});

test("a node joins a road by a click, a drop on a link, or a dropped link", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.import(three);
  const road = async () =>
    (await editor.export()).nodes.map(({ id, next }) => [id, next].join(">"));
  const aboveDone = { x: 10, y: -45 };
  await editor.select("start");
  await editor.button("LogStage", editor.palette).click();
  await editor.button(editor.t.canvas.fit).click();
  await editor.drag(editor.button("Sleep", editor.palette), editor.node("done"), aboveDone);
  await expect(editor.link("later", "done")).toBeAttached();

  await page.keyboard.press("Control+D");
  await editor.button(editor.t.canvas.fit).click();
  await editor.drag(editor.node("later_2"), editor.node("done"), aboveDone);
  await expect(editor.link("later_2", "done")).toBeAttached();

  await editor.button(editor.t.canvas.fit).click();
  await editor.drag(editor.node("a").locator(".source"), editor.node("a"), { x: 260, y: 0 });
  await page
    .getByRole("dialog", { name: "Add a node here" })
    .getByRole("searchbox")
    .pressSequentially("wait\n");
  await expect(editor.node("ask")).toBeFocused();
  expect(await road()).toEqual(
    "start>log a>ask done> log>a later>later_2 later_2>done ask>later".split(" "),
  );
});

test("a node's whole id leads to it, and Enter and Escape to its form and back", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.openExample("support-bot");
  await editor.palette.getByRole("searchbox").pressSequentially("search\n");
  await expect(editor.node("search")).toBeFocused();
  await page.keyboard.press("Enter");
  await expect(editor.field("Node id")).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(editor.node("search")).toBeFocused();
  await expect(editor.title).toHaveText("support-bot");

  await editor.button("RenderReplyStage", editor.palette).click();
  await expect(editor.field("subject")).toHaveValue("subject");
  await editor.button("EscalateStage", editor.palette).click();
  await expect(editor.field("reason")).toHaveValue("");
});
