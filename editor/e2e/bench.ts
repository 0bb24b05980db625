// How the page copes with large graphs and long runs: `npm run bench`. It asserts no times.
import type { Page } from "@playwright/test";
import { expect, test } from "./support/fixtures";
import { busy, large } from "./support/graphs";

const ROUNDS = 3;

/** The time that `action` takes, and the gaps between the frames that the page drew meanwhile. */
async function measure(page: Page, action: () => Promise<unknown>) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  const cpuSeconds = async () =>
    (await devtools.send("Performance.getMetrics")).metrics.find(
      ({ name }) => name === "TaskDuration",
    )?.value ?? 0;
  const cpuBefore = await cpuSeconds();
  const recording = await page.evaluateHandle(() => {
    const state = { times: [performance.now()], on: true };
    const tick = () =>
      state.on && state.times.push(performance.now()) && requestAnimationFrame(tick);
    requestAnimationFrame(tick);
    return state;
  });
  await action();
  const times = await recording.evaluate(async (state) => {
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    state.on = false;
    return state.times;
  });
  const gaps = times
    .slice(1)
    .map((time, i) => time - (times[i] ?? time))
    .sort((a, b) => a - b);
  const gapAt = (share: number) => Math.round(gaps[Math.floor(share * (gaps.length - 1))] ?? 0);
  const total = Math.round(gaps.reduce((sum, gap) => sum + gap, 0));
  return {
    "total ms": total,
    "main thread CPU ms": Math.round(1000 * ((await cpuSeconds()) - cpuBefore)),
    "median frame": gapAt(0.5),
    "p95 frame": gapAt(0.95),
    longest: gapAt(1),
  };
}

type Figures = Awaited<ReturnType<typeof measure>>;

/** Keeps the quickest round of each measurement. */
function scoreboard(page: Page) {
  const best: Record<string, Figures> = {};
  async function record(name: string, action: () => Promise<unknown>) {
    const figures = await measure(page, action);
    if (figures["total ms"] < (best[name]?.["total ms"] ?? Infinity)) best[name] = figures;
  }
  return { best, record };
}

async function sweep(page: Page, from: { x: number; y: number }) {
  await page.mouse.move(from.x, from.y);
  await page.mouse.down();
  await page.mouse.move(from.x + 60, from.y + 240, { steps: 40 });
  await page.mouse.move(from.x, from.y + 8, { steps: 40 });
  await page.mouse.up();
}

for (const size of [50, 500, 5000]) {
  test(`${size} nodes`, async ({ editor, page }) => {
    await editor.signIn("roomy");
    const { best, record } = scoreboard(page);
    const file = JSON.stringify(large(size));
    // Plain selectors, since a search by role walks the whole page and would be measured too.
    const first = page.locator('.react-flow__node[aria-label="a0"]');
    const checked = page.locator('.status-line [aria-busy="false"]');
    for (let round = 0; round < ROUNDS; round++) {
      await page.evaluate(() =>
        addEventListener("pagehide", () => {
          for (const key of Object.keys(sessionStorage)) {
            if (key.startsWith("stageflow.draft")) sessionStorage.removeItem(key);
          }
          localStorage.clear();
        }),
      );
      await page.reload();
      await checked.waitFor();
      await record("open, arrange and check", async () => {
        await editor.importText(file);
        await first.waitFor();
        await checked.waitFor();
      });
      await record("pan", () => sweep(page, { x: 232, y: 100 }));
      const box = await first.boundingBox();
      await record("drag a node", () =>
        sweep(page, { x: (box?.x ?? 0) + 20, y: (box?.y ?? 0) + 20 }),
      );
      await page.locator('textarea[aria-label="value"]').focus();
      await record("type 20 characters", () =>
        page.keyboard.type("twenty characters...", { delay: 50 }),
      );
      await page.locator('[aria-label="Show the whole graph"]').click();
      await record("pan, zoomed out", () => sweep(page, { x: 222, y: 100 }));
    }
    console.table(best);
  });
}

test("a run of 10,000 events", async ({ editor, page }) => {
  await editor.signIn("roomy");
  await editor.import(busy(1700));
  await editor.tab("Events");
  const { best, record } = scoreboard(page);
  const ended = page.locator('[data-event="finished"]');
  for (let round = 0; round < ROUNDS; round++) {
    await record("follow it live", async () => {
      await page.locator(".run-buttons .primary").click();
      await ended.waitFor({ timeout: 120_000 });
    });
    await expect(page.getByRole("tab", { name: "Events" })).toHaveText(/^Events10,\d{3}$/);
    await editor.button("Close this run").click();
    await editor.tab("History");
    await record("reopen it", async () => {
      await page.locator(".entries button").first().click();
      await page.locator('.subject[title="done"]').waitFor();
    });
    await editor.button("Close this run").click();
    await editor.tab("Events");
  }
  console.table(best);
});
