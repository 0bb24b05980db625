import { test as base, expect } from "./support/fixtures";
import { chain, twoReplies } from "./support/graphs";
import { ScriptedModel } from "./support/model";
import { Server } from "./support/server";

const test = base.extend({
  server: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from it
    async ({}, use) => {
      const [model, server] = [new ScriptedModel(), new Server()];
      try {
        const table = await model.start();
        server.configure((toml) => toml + table);
        await server.start();
        await use(server);
      } finally {
        model.stop();
        await server.dispose();
      }
    },
    { scope: "worker", timeout: 120_000 },
  ],
});

test("an agent's turns and tool calls open under its card, each with its cost", async ({
  editor,
  page,
}) => {
  await editor.signIn("pro");
  const tools = [
    {
      stage: "SendReplyStage",
      name: "send",
      const: { ticket_id: "T-1001", reply: "Hi" },
      approval: true,
    },
    { subpipeline: "twice", name: "follow_up" },
  ];
  const help = { id: "help", type: "agent", model: "scripted", prompt: "Help", tools };
  await editor.import({
    ...chain([{ ...help, budget: { cost: "0.1" } }]),
    subpipelines: { twice: twoReplies },
  });
  await expect(page.getByText("at most $0.10 a run")).toBeVisible();
  await editor.run("Waiting");
  await editor.radio("approved", "No").check();
  await editor.button("Send the answer").click();
  await expect(editor.phase).toHaveText("Completed");
  await expect(editor.node("help")).toContainText("$0.042");
  await expect(editor.node("help")).not.toContainText("×");

  await editor.button("2 turns, 2 tool calls").click();
  const calls = editor.region("Turns and tool calls").locator("summary");
  await expect(calls).toHaveText([
    /^Turn 1 \$0\.001 /,
    /^send declined/,
    /^follow_up \$0\.04 /,
    /^Turn 2 \$0\.001 /,
  ]);
  await calls.last().click();
  await expect(
    editor.region("Turns and tool calls").getByText("Done", { exact: true }).last(),
  ).toBeVisible();
  await editor.isAccessible();
});
