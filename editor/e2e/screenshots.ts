// Pictures of each main state, to look at: `npm run screenshots`, then see test-results/screens.
import { expect, test } from "./support/fixtures";
import { chain, stage, twoReplies } from "./support/graphs";
import { inEachLook } from "./support/looks";

test.use({ testStages: false, deviceScaleFactor: 2 });

inEachLook(async (editor, shoot) => {
  const { page, server, t } = editor;
  await page.goto(server.url);
  await page.getByLabel(t.token.label).waitFor();
  await shoot("token");
  await editor.signIn("pro");
  await shoot("first-visit");
  await editor.run();
  await shoot("completed");
  await editor.tab(t.dock.events);
  await editor.tab(t.side.plan);
  await shoot("plan");
  await editor.button(t.dock.collapse).click();
  await editor.button(t.run.step).click();
  await expect(editor.phase).toHaveText(t.phases.paused);
  for (const next of ["load", "understand"]) {
    await editor.button(t.run.step).click();
    await expect(editor.card(next)).toHaveAttribute("data-status", "paused");
  }
  await page.getByRole("option").filter({ hasText: "load" }).click();
  await shoot("paused");
  await editor.button(t.run.stop).click();
  await editor.button(t.run.close).click();
  await editor.button(t.dock.collapse).click();
  await editor.select("escalate");
  await shoot("inspector");
  await editor.button("JSON").click();
  await editor.select("route");
  await shoot("json");
  await editor.button("JSON").click();
  await editor.button(t.canvas.openSubpipeline).click();
  await editor.select("model_reply");
  await shoot("subpipeline");

  await editor.openExample("batch-triage");
  await page.getByLabel(t.plan.label).first().selectOption("basic");
  await editor.status.getByRole("button").first().click();
  await shoot("refused");
  await editor.button(t.plan.backTo("pro")).click();

  await editor.openExample("agent-review");
  await editor.run(t.phases.waiting);
  await shoot("question");
  await editor.tab(t.side.history);
  await editor.button(t.settings.label).click();
  await shoot("history");
  await page.keyboard.press("Escape");
  await editor.menu(t.library.open);
  await shoot("open");

  await page.keyboard.press("Escape");
  await editor.import(chain([stage("divide", "SetValueStage", { "value.$": "1 / 0" })]));
  await editor.run(t.phases.failed);
  await shoot("failed");
  await editor.import(
    chain([
      stage("load", "LoadTicketStage", {}, { subjetc: "subject" }),
      stage("count", "SetValueStage", { "value.$": "size(vars.subject) +* 1" }),
      stage("send", "SendReplyStage", { "reply.$": "vars.answer" }),
    ]),
  );
  await editor.tab(t.dock.problems);
  await editor.select("count");
  await shoot("problems");

  await page.evaluate(() => sessionStorage.clear());
  await editor.signIn("basic");
  await editor.openExample("rules-only");
  await editor.run();
  await shoot("basic");
  await editor.import(twoReplies);
  await editor.run(t.phases.budget_exceeded);
  await shoot("limit");
});
