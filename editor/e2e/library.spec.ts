import { expect, test } from "./support/fixtures";
import { chain, stage } from "./support/graphs";

const withValue = (value: string) => chain([stage("a", "SetValueStage", { value })]);

test("import and export lose nothing, and an edit keeps the rest", async ({ editor }) => {
  await editor.signIn("pro");
  const metadata =
    '{"id":12345678901234567890,"ratio":1.0,"__proto__":{"x":1e400},"10":"привет","2":0}';
  const text = `{"$schema":"x","metadata":${metadata},"nodes":[{"id":"start","type":"entry"}]}`;
  const squeezed = async () => (await editor.exportText()).replace(/\s/g, "");
  await editor.importText(`\ufeff${text.replaceAll(",", ",\r\n")}`);
  await expect(editor.button("Pipeline menu")).toHaveText("imported");
  expect(await squeezed()).toBe(text);
  await editor.button("Terminal", editor.palette).click();
  expect(await squeezed()).toContain(metadata);
});

test("a run sees a map's keys in the order of the file", async ({ editor, page }) => {
  await editor.signIn("pro");
  const variables = '{"sizes": {"b": 0, "10": 0, "2": 0}, "order.$": "vars.sizes.map(k, k)"}';
  const start = `{"id": "start", "type": "entry", "variables": ${variables}, "next": "done"}`;
  const done = '{"id": "done", "type": "terminal", "artifacts": ["order"]}';
  await editor.importText(`{"nodes": [${start}, ${done}]}`);
  await editor.opened("imported");
  await page.reload();
  await editor.run();
  await expect(editor.region("Artifacts")).toContainText('["b","10","2"]');
});

test("a file that cannot be read says why, and replaces nothing", async ({ editor, page }) => {
  await editor.signIn("pro");
  const files = [
    ['{\n  "nodes": [],\n  "nodes": [1]\n}', "Line 3, column 4: Duplicate key 'nodes'"],
    ["[]", "must be a JSON object"],
    [Buffer.from([0x22, 0xcf, 0xf0, 0x22]), "not UTF-8"],
    [Buffer.alloc(10_000_001, " "), "over 10 MB"],
  ] as const;
  for (const [content, message] of files) {
    await editor.importText(content);
    await expect(page.getByRole("alert")).toContainText(message);
  }
  await expect(editor.button("Pipeline menu")).toHaveText("support-bot");
});

test("a draft survives a reload, and is not dropped unasked", async ({ editor, page }) => {
  await editor.signIn("pro");
  await editor.import(withValue("old"));
  await editor.select("a");
  await editor.field("value").fill("new");
  await page.reload();
  await editor.menu("New");
  await editor.button("Cancel").click();
  await editor.select("a");
  await expect(editor.field("value")).toHaveValue("new");
});

test("each save is a version, and another's is not overwritten unasked", async ({
  editor,
  page,
}) => {
  const token = await editor.signIn("pro");
  await editor.import(withValue("one"));
  await editor.button("Save").click();
  await page.getByRole("dialog").getByLabel("Name").fill("мой граф");
  await page.keyboard.press("Enter");
  await expect(editor.button("Pipeline menu")).toHaveText("мой графv1");

  const address = `${editor.server.url}/api/pipelines/мой граф`;
  const theirs = { headers: { Authorization: token }, data: { pipeline: withValue("two") } };
  expect((await page.request.put(address, theirs)).status()).toBe(200);
  await editor.select("a");
  await editor.field("value").fill("three");
  await page.keyboard.press("Control+S");
  await expect(page.getByRole("dialog")).toContainText("already has version 2");
  await editor.button("Save as the next version").click();
  await expect(editor.button("Pipeline menu")).toHaveText("мой графv3");

  await editor.menu("Open…");
  await editor.button("Versions").click();
  await page.getByRole("group", { name: "Versions" }).getByText("v2").click();
  await expect(editor.button("Pipeline menu")).toHaveText("мой графv2");
  expect(await editor.export()).toEqual(withValue("two"));

  await editor.menu("Open…");
  await editor.button("Delete", editor.region("Saved")).click();
  await editor.button("Delete", page.getByRole("dialog", { name: /^Delete/ })).click();
  await expect(editor.region("Saved")).toContainText("Nothing is saved yet.");
});
