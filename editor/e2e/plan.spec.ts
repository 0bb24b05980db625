import { expect, test } from "./support/fixtures";
import { chain, stage } from "./support/graphs";

const NO_MAP = "per_ticket: node type 'map' is not allowed by the plan";

test("the batch on basic shows what is refused before Run", async ({ editor }) => {
  await editor.signIn("basic");
  await editor.openExample("batch-triage");
  await expect(editor.status).toHaveText(NO_MAP);
  await expect(editor.node("per_ticket").getByRole("img", { name: NO_MAP })).toBeVisible();
  await expect(editor.button("Run")).toBeDisabled();

  const map = editor.button("Map", editor.palette);
  await expect(map).toBeDisabled();
  await expect(map).toHaveAttribute("title", "The plan 'basic' does not include the Map node.");
  await expect(editor.button("LoadTicketStage", editor.palette)).toBeEnabled();
  await expect(editor.button("LlmReplyStage", editor.palette)).toHaveCount(0);
});

test("another plan is previewed, and cannot be run", async ({ editor, page }) => {
  await editor.signIn("basic");
  await editor.openExample("batch-triage");
  await page.getByRole("combobox", { name: "Plan" }).selectOption("pro");
  await expect(editor.status).toHaveText("Fits plan 'pro'");
  await expect(editor.button("LlmReplyStage", editor.palette)).toBeEnabled();
  await expect(editor.button("Run")).toBeDisabled();
  await editor.button("Back to 'basic'").click();
  await expect(editor.status).toHaveText(NO_MAP);
});

test("a problem leads to its node, also in a subpipeline", async ({ editor }) => {
  await editor.signIn("basic");
  await editor.openExample("support-bot");
  await editor.tab("Problems");
  await editor.page
    .getByText("[write_reply] model_reply: stage 'LlmReplyStage' is not allowed by the plan")
    .click();
  await expect(editor.node("model_reply")).toBeInViewport();
  await expect(editor.field("Node id")).toHaveValue("model_reply");
});

test("reservations, the estimate and the month's usage", async ({ editor }) => {
  await editor.signIn("pro");
  await editor.import(chain([stage("say", "NarrateStage", { text: "one two three" })]));
  await expect(editor.node("say")).toContainText("up to $0.008 a call");
  await editor.run();
  await expect(editor.node("say")).toContainText("$0.000006 · tokens 3");
  await editor.tab("Streamed text");
  await expect(editor.page.getByRole("log")).toContainText("one two three");
  await editor.tab("Plan");
  await expect(editor.region("Estimate for a run")).toContainText("tokens 4,000/200,000");
  await expect(editor.region("Usage this month")).toContainText("3/5,000,000");
});
