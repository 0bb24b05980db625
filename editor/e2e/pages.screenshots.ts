// Pictures of each page when it is empty, loading, failing and full, and on a phone.
import { expect, test } from "./support/fixtures";
import { chain, review, stage, twoReplies } from "./support/graphs";
import { inEachLook } from "./support/looks";

const TRIGGERS = {
  "Morning triage": { cron: "0 9 * * 1-5", timezone: "Europe/Paris" },
  "Answer a new ticket": { event: "ticket.created" },
  "Sync contacts": { webhook: {} },
};
const ORDER = { number: "A-2041", customer: "Northwind", total: "84.50", paid_by_card: true };

test.use({ viewport: { width: 1200, height: 640 }, deviceScaleFactor: 2 });

inEachLook(async (editor, shoot) => {
  const { page, server, t } = editor;
  const api = await editor.api("prepaid");
  async function tour(
    state: string,
    names = ["automations", "runs", "inbox", "usage", "connections"],
  ) {
    for (const name of names) {
      await page.goto(`${server.url}/#/${name}`);
      await expect(page.getByRole("main").getByRole("progressbar")).toHaveCount(0);
      await shoot(`${name.split("/")[0] ?? ""}${name.includes("/") ? "-one" : ""}-${state}`);
    }
  }
  await editor.visit(api, "/");
  await tour("empty");

  const operator = await server.operator();
  const credits = `admin/tenants/${editor.tenant}/credits`;
  await operator.call("POST", credits, { amount: "25" }, { "Idempotency-Key": editor.tenant });
  await api.call("PUT", "secrets/MAIL_KEY", { value: "a key for the mail" });
  const { examples } = await api.call<{ examples: { name: string; pipeline: object }[] }>(
    "GET",
    "examples",
  );
  const example = (name: string) => examples.find((each) => each.name === name)?.pipeline ?? {};
  const graphs = {
    "Morning triage": example("batch-triage"),
    "Answer a new ticket": example("rules-only"),
    "Sync contacts": chain([stage("crm", "CrmStage")]),
    "Send reminders": twoReplies,
    "Approve refunds": review,
  };
  const runs = [];
  for (const [name, pipeline] of Object.entries(graphs)) {
    await api.save(name, pipeline);
    runs.push(await api.run({ name, vars: { order: ORDER } }));
  }
  for (const [pipeline, on] of Object.entries(TRIGGERS)) {
    await api.call("PUT", `triggers/${pipeline}`, { pipeline, on, enabled: !("webhook" in on) });
  }
  const full = [
    "automations",
    "runs",
    `runs/${runs[2]?.id ?? ""}`,
    "inbox",
    "usage",
    "connections",
  ];
  await tour("full", full);
  await page.goto(`${server.url}/#/graph/Answer a new ticket`);
  await editor.run(t.phases.completed);
  await shoot("graph-full");
  await editor.goTo(t.nav.automations);
  await page.getByRole("button", { name: "Europe/Paris" }).click();
  await expect(editor.region(t.triggers.coming)).toBeVisible();
  await shoot("trigger");
  await page.keyboard.press("Escape");

  await page.setViewportSize({ width: 375, height: 700 });
  await tour("phone", [...full, "graph"]);
  await page.setViewportSize({ width: 1200, height: 640 });

  await page.route(/api\/runs/, () => undefined);
  await editor.goTo(t.nav.runs);
  await shoot("runs-loading");
  await page.route(/api\/automations/, (route) =>
    route.fulfill({ status: 500, json: { error: "internal error" } }),
  );
  await tour("failing", ["automations"]);

  await editor.visit(operator, "/");
  await tour("full", ["operator", `operator/${editor.tenant}`]);
});
