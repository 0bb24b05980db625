import { expect, test } from "./support/fixtures";
import { busy, chain, stage, twoReplies } from "./support/graphs";

test("the first visit runs, and shows spent against allowed", async ({ editor, page }) => {
  await editor.signIn("basic");
  await editor.run();
  await expect(editor.meter("kb_lookups")).toHaveText("kb_lookups 1/20");
  await expect(editor.meter("steps")).toHaveText("steps 8/200");
  await expect(editor.meter("seconds")).toHaveText(/^seconds [\d.]+\/15$/);
  await expect(editor.meter("replies_sent")).toHaveText("replies_sent 1/1");
  await expect(editor.meter("replies_sent")).toHaveAttribute("data-tone", "full");
  await expect(editor.meter("reply_chars")).toHaveText(/^reply_chars \d+$/);
  await expect(editor.node("search")).toContainText("kb_lookups 1");
  await editor.tab("Events");
  await page.getByLabel("Filter by type or node").fill("stage_charged");
  await expect(page.getByRole("listbox").getByRole("option")).toHaveText([
    /kb_lookups: 1/,
    /replies_sent: 1/,
  ]);
});

test("a run is stepped, and a variable edited @firefox", async ({ editor, page }) => {
  await editor.signIn("basic");
  for (const next of ["start", "load"]) {
    await editor.button("Step").click();
    await expect(editor.card(next)).toHaveAttribute("data-status", "paused");
  }
  await expect(editor.field("ticket_id")).toHaveValue("T-1001");
  await editor.retype("ticket_id", "T-1002");
  await editor.button("Step").click();
  await expect(editor.card("classify")).toHaveAttribute("data-status", "paused");
  await expect(editor.field("ticket_id")).toHaveValue("T-1002");
  await expect(editor.field("subject")).not.toHaveValue("Charged twice this month");

  const load = page.getByRole("listbox").getByRole("option").nth(1);
  await expect(load).toHaveText("2load+subject+text+language");
  await load.click();
  const subject = await editor.field("subject").inputValue();
  await expect(editor.region("Changes to the frame")).toContainText(subject);

  await editor.retype("ticket_id", "7");
  await editor.button("Resume").click();
  await expect(page.getByRole("alert")).toContainText("ticket_id was not changed");
  await editor.button("Take the change back").click();
  await editor.button("Resume").click();
  await expect(editor.phase).toHaveText("Completed");
});

test("starting variables, a breakpoint, pause and stop", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(busy(500));
  await editor.field("Starting value of list").fill(JSON.stringify(Array(500).fill("mine")));
  await editor.radio("Pause before each node", "0.25 s").check();
  await editor.select("copy");
  await page.keyboard.press("b");
  await editor.run("Paused");
  await expect(editor.field("item")).toHaveValue("mine");

  await editor.button("Breakpoint", editor.node("copy")).click();
  await editor.button("Resume").click();
  await expect(editor.card("each")).toHaveAttribute("data-status", "active");
  await expect(editor.node("copy")).toContainText("×");
  await editor.button("Pause").click();
  await expect(editor.phase).toHaveText("Paused");
  await editor.button("Stop").click();
  await expect(editor.phase).toHaveText("Stopped");
});

test("a run hits a ceiling, and goes on under a larger plan", async ({ editor, page }) => {
  await editor.signIn("basic");
  await editor.import(twoReplies);
  await editor.run("Limit reached");
  await expect(editor.card("second")).toHaveAttribute("data-status", "budget_exceeded");
  await expect(editor.meter("replies_sent")).toHaveAttribute("data-tone", "exceeded");
  await expect(editor.region("Run status")).toContainText("replies_sent would reach 2");
  await expect(editor.button("Continue the run")).toBeDisabled();

  await editor.button("Settings").click();
  await editor.button("Use a token…").click();
  await page.getByLabel("Access token").fill(await editor.server.token(editor.tenant, "pro"));
  await page.keyboard.press("Enter");
  await editor.button("Continue the run").click();
  await expect(editor.phase).toHaveText("Completed");
  await expect(editor.meter("replies_sent")).toHaveText("replies_sent 2");
  await expect(editor.card("second")).toHaveAttribute("data-status", "visited");
  await expect(editor.node("second")).toContainText("replies_sent 1");
});

test("a wait is answered, after a reload", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.openExample("agent-review");
  await editor.run("Waiting");
  await page.reload();
  await expect(editor.card("review")).toHaveAttribute("data-status", "waiting");
  const form = page.getByRole("form", { name: "review" });
  await editor.button("Send the answer").click();
  await expect(form.getByRole("alert")).toContainText("approved");

  await editor.radio("approved", "Yes").check();

  await editor.button("Send the answer").click();
  await expect(editor.phase).toHaveText("Completed");
  await expect(editor.region("Artifacts")).toContainText("Thank you");
  await expect(editor.card("answered")).toHaveAttribute("data-status", "visited");
});

test("each open question has a form of its own", async ({ editor, page }) => {
  await editor.signIn("pro");
  const each = {
    type: "map",
    mode: "parallel",
    items: "[1, 2]",
    body: "ask",
    collect: { name: "names" },
  };
  const { nodes } = chain([{ id: "each", ...each }], ["names"]);
  await editor.import({ nodes: [...nodes, stage("ask", "AskNameStage", {}, { name: "name" })] });
  await editor.button("Run").click();
  for (const [pass, name] of [
    [1, "12"],
    [0, "Ada"],
  ] as const) {
    const form = page.getByRole("form", { name: `each[${pass}]/ask` });
    await form.getByLabel("name").fill(name);
    await form.getByLabel("age").fill("36");
    await editor.button("Send the answer", form).click();
  }
  await expect(editor.region("Artifacts")).toContainText('["Ada","12"]');
});

test("a failure marks its node", async ({ editor }) => {
  await editor.signIn("pro");
  await editor.import(chain([stage("boom", "FailStage", { message: "no luck" })]));
  await editor.run("Failed");
  await expect(editor.region("Run status")).toContainText("RuntimeError: no luck");
  await expect(editor.card("boom")).toHaveAttribute("data-status", "failed");
});

test("a past run reopens with its trail", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.run();
  await editor.startAnew();
  await editor.tab("History");
  await editor.region("Past runs").getByRole("button").click();
  // The run brings its own graph, which is framed as it opens.
  await expect(editor.phase).toHaveText("Completed");
  await editor.button("Show the whole graph").click();
  await expect(editor.card("answered")).toHaveAttribute("data-status", "visited");
  await expect(editor.card("escalate")).toHaveAttribute("data-status", "unvisited");
  const taken = page.locator(".react-flow__edge:has([data-taken=true])");
  const labels = () => taken.evaluateAll((all) => all.map((link) => link.ariaLabel).sort());
  await expect
    .poll(labels)
    .toEqual([
      "draft → send",
      "load → understand",
      "route → draft",
      "send → answered",
      "start → load",
      "triage → model_triage",
      "triage → rules_triage",
      "understand → route",
      "understand → search",
      "understand → triage",
    ]);
  await editor.node("draft").dblclick();
  await expect(editor.card("model_reply")).toHaveAttribute("data-status", "erred");
  await expect(editor.card("template_reply")).toHaveAttribute("data-status", "visited");
});

test("a long log is listed whole, a screenful at a time", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(busy(1000));
  await editor.run();
  await editor.tab("Steps");
  await expect(editor.node("copy")).toContainText("×1,000");
  const rows = page.getByRole("listbox").getByRole("option");
  await expect(rows.last()).toHaveText("1003done");
  expect(await rows.count()).toBeLessThan(40);
});

test("a declared variable that no node writes is asked for", async ({ editor }) => {
  await editor.signIn("pro");
  await editor.import({
    ...chain(
      [stage("a", "SetValueStage", { "value.$": "vars.scans[0]" }, { value: "first" })],
      ["first"],
    ),
    variables: { scans: "list<string>", first: "string" },
  });
  await editor.tab("Run");
  const scans = editor.field("Starting value of scans");
  await expect(scans).toHaveAttribute("placeholder", "list<string>");
  await expect(editor.field("Starting value of first")).toHaveCount(0);
  await scans.fill('["page-1"]');
  await editor.run();
  await expect(editor.region("Artifacts")).toContainText("page-1");
});
