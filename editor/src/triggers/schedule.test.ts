import { expect, test } from "vitest";
import { en } from "../i18n/en";
import { ru } from "../i18n/ru";
import { fromCron, toCron } from "./schedule";
import { inWords } from "./wording";

test.each([
  ["0 * * * *", "hourly"],
  ["30 9 * * *", "daily"],
  ["0 9 * * 1-5", "weekdays"],
  ["5 18 * * 0", "weekly"],
  ["0 0 L * *", "monthly"],
  ["0 9 31 * *", "custom"],
  ["0 9 * 1 1", "custom"],
  ["*/15 9 * * *", "custom"],
  ["0 0 9 * * *", "custom"],
])("%s is %s, and is written back as it was", (cron, rhythm) => {
  expect(fromCron(cron).rhythm).toBe(rhythm);
  expect(toCron(fromCron(cron))).toBe(cron);
});

test("a schedule is said in each language", () => {
  const on = { cron: "0 9 * * 1-5", timezone: "America/New_York" };
  expect(inWords(on, en)).toBe("At 9:00, Monday through Friday (America/New York)");
  expect(inWords(on, ru)).toBe("В 9:00, с понедельника по пятницу (America/New York)");
});
