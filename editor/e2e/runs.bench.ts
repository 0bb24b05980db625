// How long the Runs page takes with few runs and with many: `npm run bench`. It asserts no times.
import { expect, test } from "./support/fixtures";
import { chain, stage } from "./support/graphs";

const ROUNDS = 7;
const VIEWS = { all: "", failed: "?state=failed", "by name": "?name=rare", "last day": "?days=1" };

/** Copies of a run's row, a microsecond apart and all later than it. */
const copies = (id: string, count: number) => `
  CREATE TEMP TABLE copies AS
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})
    SELECT runs.* FROM stageflow_tenant_runs AS runs, n WHERE id = '${id}';
  UPDATE copies SET id = printf('%014x', 0x${id.slice(0, 14)} + rowid) || substr(id, 15);
  INSERT INTO stageflow_tenant_runs SELECT * FROM copies;`;

test("the Runs page", async ({ editor, page, server }) => {
  const callers = new Map<number, string>();
  const best: Record<string, Record<string, number>> = {};
  for (const count of [100, 100_000]) {
    const api = await server.caller(`runs-${count}`, "pro");
    // The run that a filter looks for is the oldest.
    await api.run({ name: "rare", pipeline: chain([stage("a", "FailStage", { message: "no" })]) });
    const { id } = await api.run({ name: "usual", pipeline: chain([]) });
    await server.sql(copies(id, count - 2));
    callers.set(count, api.token);
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const [count, token] of callers) {
      await editor.visit({ token }, "/connections");
      await expect(editor.rows("Connections").first()).toBeVisible();
      for (const [view, query] of Object.entries(VIEWS)) {
        const ms = await page.evaluate(async (address) => {
          const [start, before] = [performance.now(), document.querySelector(".run-row")];
          location.hash = address;
          while ([before, null].includes(document.querySelector(".run-row"))) {
            await new Promise(requestAnimationFrame);
          }
          return Math.round(performance.now() - start);
        }, `/runs${query}`);
        const row = (best[view] ??= {});
        row[`${count} runs, ms`] = Math.min(ms, row[`${count} runs, ms`] ?? Infinity);
      }
    }
  }
  console.table(best);
});
