import { ru } from "../src/i18n/ru";
import { expect, test } from "./support/fixtures";
import { chain, stage } from "./support/graphs";
import { Server } from "./support/server";

test("hostile text stays text", async ({ editor, page }) => {
  const markup = `<img src=x onerror="window.ran=1">"']</div>`;
  await editor.signIn("pro");
  await editor.import({
    ...chain([
      stage(markup, "SetValueStage", { value: markup }, { value: "text" }),
      stage("say", "NarrateStage", { text: markup }),
      stage("__proto__", "MarkupStage"),
      stage("linked", "LinkedIconStage"),
      { id: "ask", type: "wait", input: markup },
      stage("fail", "FailStage", { message: markup }),
    ]),
    metadata: { title: markup, description: markup },
  });
  await expect(editor.palette).toContainText("<script>window.ran = 1</script>");
  await editor.tab("Inspect");
  await expect(editor.region(markup)).toContainText(markup);
  await editor.select("__proto__");
  await expect(editor.region("Stage")).toContainText('<img src=x onerror="window.ran = 1">');
  await expect(editor.node("__proto__").locator("img")).toHaveAttribute("src", /^data:image\/svg/);

  await editor.run("Waiting");
  await expect(editor.card(markup)).toHaveAttribute("data-status", "visited");
  await expect(page.getByRole("article")).toContainText(markup);
  await editor.button("Send the answer").click();
  await expect(editor.region("Run status")).toContainText(`RuntimeError: ${markup}`);
  await editor.tab("Streamed text");
  await expect(page.getByRole("log")).toContainText(markup);
  await editor.tab("Events");
  await editor.button("JSON").click();
  await expect(page.getByRole("textbox", { name: "Pipeline JSON" })).toContainText("<img src=x");

  await expect(page.locator("body script, [onerror], [onload]")).toHaveCount(0);
  expect(await page.evaluate(() => "ran" in window)).toBe(false);
});

test("the page comes with a strict Content-Security-Policy", async ({ page, server }) => {
  const policy = (await page.goto(server.url))?.headers()["content-security-policy"];
  expect(policy).toContain("default-src 'none'; script-src 'self';");
  expect(policy).not.toContain("unsafe");
});

test("a token is asked for until the server accepts one", async ({ editor, page, server }) => {
  await page.goto(server.url);
  for (const wrong of ["no-such-token", "токен"]) {
    await page.getByLabel("Access token").fill(wrong);
    await page.keyboard.press("Enter");
    await expect(page.getByRole("alert")).toHaveText("The server does not accept this token.");
    await page.keyboard.press("Escape");
  }
  await page.getByLabel("Access token").fill((await editor.api("basic")).token);
  await editor.button("Sign in").click();
  await editor.button("Settings").click();
  await editor.button("Sign out").click();
  await expect(page.getByLabel("Access token")).toBeVisible();
});

test("a server with no configuration opens a graph that runs", async ({ editor, page }) => {
  const bare = new Server();
  try {
    bare.removeConfig();
    await bare.start();
    await page.goto(`${bare.url}/#/graph`);
    await editor.run();
    await expect(editor.region("Artifacts")).toContainText("Welcome, world!");
  } finally {
    await bare.dispose();
  }
});

test("language and theme change, and are remembered", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.button("Settings").click();
  await editor.radio("Theme", "Dark").check();
  await editor.radio("Language", "Русский").click();
  const narrate = page.getByRole("button", { name: "NarrateStage" });
  await expect(narrate).toHaveAttribute("title", "Передаёт текст по словам");
  await page.reload();
  editor.t = ru;
  await expect(editor.status).toHaveText("Укладывается в тариф «pro»");
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
});

test.describe("in Russian", () => {
  test.use({ locale: "ru" });

  test("the server's problems and errors are in Russian too", async ({ editor, page }) => {
    editor.t = ru;
    await editor.signIn("pro");
    const broken = stage("a", "SetValueStage", { "value.$": "1 +" }, { other: "x" });
    await editor.import({ nodes: [{ id: "start", type: "entry", next: "gone" }, broken] });
    await editor.tab(ru.dock.problems);
    const problems = page.getByRole("tabpanel", { name: ru.dock.problems });
    await expect(problems).toContainText("start: в графе нет узла «gone»");
    await expect(problems).toContainText("a: у этапа «SetValueStage» нет выхода «other»");
    await expect(problems).toContainText("a.arguments.const.value.$: выражение оборвалось");
    await editor.button(ru.library.save).click();
    await editor.button(ru.library.save, page.getByRole("dialog")).click();
    await expect(page.getByRole("alert")).toContainText(
      "исправьте ошибки в графе: start: в графе нет",
    );
    await editor.button(ru.close).click();

    await editor.import(chain([stage("a", "SetValueStage", { "value.$": "1 / 0" })]));
    await editor.run(ru.phases.failed);
    const standing = editor.region(ru.run.status);
    await expect(standing).toContainText("Не удалось вычислить выражение.ExpressionError: ");

    await editor.button(ru.library.save).click();
    await page.getByRole("dialog").getByLabel(ru.library.name).fill("-draft");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("dialog")).toContainText("имя графа начинается с буквы или цифры");
  });
});

test("a run is followed through a restart of the server", async ({ editor, page, server }) => {
  await editor.signIn("pro");
  await editor.openExample("agent-review");
  await editor.run("Waiting");
  await expect(page.getByRole("article")).toContainText("Thank you for writing");
  await server.stop();
  await expect(page.getByText("Connection lost. Reconnecting…")).toBeVisible();
  await server.start();
  await editor.noticed("Connected again");
  await editor.radio("approved", "No").check();
  await editor.button("Send the answer").click();
  await expect(editor.card("escalated")).toHaveAttribute("data-status", "visited");
  await expect(page.getByRole("tab", { name: "Steps" })).toHaveText("Steps9");
});

test("an idle page notices that the connection has dropped", async ({ editor, page, context }) => {
  await editor.signIn("pro");
  await context.setOffline(true);
  await expect(page.getByText("Connection lost. Reconnecting…")).toBeVisible();
  await context.setOffline(false);
  await editor.noticed("Connected again");
});
