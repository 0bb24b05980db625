import { readFileSync } from "node:fs";
import { join } from "node:path";
import { en } from "../src/i18n/en";
import { Editor } from "./support/editor";
import { expect, test } from "./support/fixtures";
import { twoReplies } from "./support/graphs";
import { Server } from "./support/server";

test("a month turns while a stopped run waits", async ({ page }) => {
  const server = new Server();
  try {
    server.addTestStages();
    server.write(
      "clock.py",
      readFileSync(join(import.meta.dirname, "support/shifted_clock.py"), "utf8"),
    );
    server.configure((toml) => toml.replace(/^stages = \[/m, 'stages = ["clock.py", '));
    await server.start();
    const editor = new Editor(page, server, "acme");
    const api = await editor.api("tight");
    const { resets } = await api.call<{ resets: number }>("GET", "usage");
    const roomAgain = `There is room again from ${en.moment(resets)}.`;
    const usedUp = page.getByText(
      `This month's quota of replies_sent is used up: 1 of 1. ${roomAgain}`,
    );

    await editor.signIn("tight");
    await editor.import(twoReplies);
    await editor.run("Limit reached");
    const standing = editor.region("Run status");
    await expect(standing).toContainText("This month's quota of replies_sent, 1, has no room");
    await expect(standing).toContainText(roomAgain);
    await expect(editor.meter("replies_sent")).toHaveAttribute("data-tone", "calm");
    await expect(editor.button("Continue the run")).toBeDisabled();
    await page.reload();
    await expect(usedUp).toBeVisible();
    await expect(editor.status).toHaveText("Fits plan 'tight', but there is no room for a run now");

    server.write("clock", String(resets - Date.now() / 1000 + 60));
    await expect(standing).toContainText("There is room now.");
    await expect(usedUp).toBeHidden();
    await editor.button("Continue the run").click();
    await expect(editor.phase).toHaveText("Completed");

    await editor.goTo("Usage");
    const month = en.month(new Date(resets * 1000).toISOString().slice(0, 7));
    await expect(page.getByText(month, { exact: true })).toBeVisible();
    await expect(editor.region("Spent")).toContainText("$0.02");
    await editor.button("Earlier month").click();
    await expect(editor.meter("replies_sent")).toContainText("1/1");
  } finally {
    await server.dispose();
  }
});
