// A graph can be filled in without writing JSON or CEL.
import { expect, test } from "./support/fixtures";
import { chain, stage } from "./support/graphs";

test("a new default takes the caret, and is read as its declared type", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.import({ ...chain([], ["ticket"]), variables: { ticket: "string" } });
  await editor.select("start");
  const add = editor.button("Add a variable", editor.region("Default variables"));
  await add.click();
  await page.keyboard.type("ticket\n");
  await expect(editor.field("ticket")).toBeFocused();
  await expect(editor.field("ticket")).toHaveValue("");
  await page.keyboard.type("10011");
  await add.click();
  await page.keyboard.type("other");
  await editor.field("ticket").click();
  await page.keyboard.press("Backspace");
  await editor.button("Remove").last().click();
  await page.keyboard.press("Backspace");
  expect((await editor.export()).nodes[0]?.variables).toEqual({ ticket: "1001" });
  await editor.field("Type of ticket").selectOption("Whole number");
  expect((await editor.export()).nodes[0]?.variables).toEqual({ ticket: 1001 });
});

test("a form follows each field's schema", async ({ editor }) => {
  await editor.signIn("pro");
  await editor.import(chain([stage("a", "OrderStage", {}, { result: "summary" })], ["summary"]));
  await editor.select("a");
  await editor.field("speed").selectOption("express");
  await editor.field("gift").check();
  await editor.field("count").fill("12");
  await expect(editor.region("Arguments")).toContainText("This must be from 1 to 9.");
  await editor.field("count").fill("2");
  await editor.button("Fill in address").click();
  await editor.field("zip").fill("0150");
  await editor.button("Add an item").click();
  await editor.field("lines 1").fill("Main St 1");
  await editor.isAccessible();
  await editor.run();
  await expect(editor.region("Artifacts")).toContainText("2 express True 0150 ['Main St 1']");
});

test("variables are picked from those that reach a node, in text and in rules", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.openExample("support-bot");
  await editor.run();
  await editor.select("search");
  await editor.field("query").click();
  const options = page.getByRole("listbox").getByRole("option");
  await expect(options.locator(".mono")).toHaveText(["subject", "text", "language", "ticket_id"]);
  await expect(options.last()).toHaveText("ticket_idtext · from startT-1001");
  await expect(editor.card("load")).toContainText("writes text");
  await editor.isAccessible();
  await options.first().click();
  await expect(editor.field("query")).toHaveValue("subject");

  await editor.select("escalate");
  await editor.radio("Source of reason", "Value").check();
  await editor.field("reason").pressSequentially("100% {top\n for {ticket_id}");
  await expect(editor.field("reason")).toHaveValue("100% {topic} for {ticket_id}");
  await editor.select("route");
  const first = page.getByRole("group", { name: "Case 1" });
  await first.getByLabel("Test", { exact: true }).selectOption("is not");
  await first.getByLabel("Value to compare with").fill("7");
  await editor.run();
  await expect(editor.region("Artifacts")).toContainText("queue");
  const text = JSON.stringify(await editor.export());
  expect(text).toContain(JSON.stringify('"100%% %s for %s".format([vars.topic, vars.ticket_id])'));
  expect(text).toContain(JSON.stringify('vars.urgency != "7"'));

  await editor.node("route").press("Escape");
  await editor.tab(editor.t.side.inspect);
  await editor.button("urgency", editor.region("Variables")).click();
  const users = (name: string) => page.getByRole("group", { name }).getByRole("button");
  await expect(users("Written by")).toHaveText(["model_triage", "rules_triage"]);
  await expect(users("Read by")).toHaveText(["route", "answered", "escalated"]);
});

test("a question, a sleep, a budget and an agent have forms and cards", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  await editor.startAnew();
  await editor.select("start");
  await editor.button("Add a variable", editor.region("Default variables")).click();
  await page.keyboard.type("who\nAda");
  await editor.button("Wait", editor.palette).click();
  await editor.field("What to ask").fill("Write to {who}?");
  await editor.field("Variables to show").pressSequentially("w\n");
  await editor.button("Add a field").click();
  await page.keyboard.type("approved\n");
  await editor.field("Type of approved").selectOption("Yes or no");
  await editor.button("Sleep", editor.palette).click();
  await editor.field("Length of the pause").fill("3");
  await editor.field("Length of the pause: unit").selectOption("days");
  await editor.button("Try", editor.palette).click();
  await editor.button("Remove").click();
  await page.getByText("Budget", { exact: true }).click();
  await editor.field("Add a limit…").selectOption("cost");
  await editor.field("Limit: Cost, USD").fill("0.05");
  await editor.button("Agent", editor.palette).click();
  await editor.field("What to ask the model").fill("Greet {who}");
  await editor.field("Add a tool…").selectOption("stage SendReplyStage");
  await page.getByRole("switch", { name: "A person approves each call" }).check();
  await editor.button("Set its arguments").click();
  await editor.field("ticket_id").fill("who");
  await editor.field("Turns").fill("3");
  await editor.isAccessible();

  await editor.button(editor.t.canvas.fit).click();
  await expect(editor.card("ask")).toContainText("Write to {who}?");
  await expect(editor.card("later")).toContainText("3 days");
  await expect(editor.card("guard")).toContainText("0.05");
  await expect(editor.card("assistant")).toContainText("1 tool");
  const { nodes, variables } = await editor.export();
  expect(variables).toEqual({ approved: "bool" });
  expect(nodes.slice(1)).toMatchObject([
    { "prompt.$": '"Write to %s?".format([vars.who])', show: ["who"] },
    { for: "3d" },
    { budget: { cost: "0.05" }, body: "assistant" },
    {
      tools: [{ stage: "SendReplyStage", approval: true, vars: { ticket_id: "who" } }],
      max_turns: 3,
    },
  ]);
});

test("what a trigger gives can be picked, and is not called unwritten", async ({
  editor,
  page,
}) => {
  const api = await editor.api();
  const read = stage("read", "SetValueStage", { "value.$": "vars.shop" }, { value: "seen" });
  await api.save("hook", chain([read], ["seen"]));
  await editor.visit(api, "/graph/hook");
  await expect(editor.status).toContainText("nothing writes the variable 'shop'");
  await api.call("PUT", "triggers/hook", {
    pipeline: "hook",
    on: { webhook: {} },
    vars: { shop: "A" },
  });
  await page.reload();
  await expect(editor.status).toHaveText("Fits plan 'pro'");
  await editor.select("read");
  await page.getByRole("combobox", { name: "value", exact: true }).fill("trigger.d");
  await page.getByRole("option", { name: "trigger.data" }).click();
  await editor.checked();
  await expect(editor.status).toHaveText("Fits plan 'pro'");
  await editor.tab("Run");
  await editor.field("Starting value of trigger").fill('{"data": "by hand"}');
  await editor.run();
  await expect(editor.region("Artifacts")).toContainText("by hand");
});
