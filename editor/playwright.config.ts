import { defineConfig } from "@playwright/test";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const onPath = (name: string) =>
  process.env.PATH?.split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);

export default defineConfig({
  testDir: "e2e",
  workers: 2,
  // Only a failure waits these out, so they can be long enough for the busiest machine.
  timeout: 240_000,
  expect: { timeout: 60_000 },
  reporter: "list",
  use: {
    viewport: { width: 1280, height: 800 },
    locale: "en-US",
    actionTimeout: 60_000,
    screenshot: "only-on-failure",
    launchOptions: {
      // The shell takes 40% less processor time than the whole browser.
      // With none of these, Playwright uses the one that `npx playwright install` fetched.
      executablePath:
        process.env.CHROMIUM ?? onPath("chromium-headless-shell") ?? onPath("chromium"),
      args: ["--disable-background-networking", "--disable-component-update", "--disable-lcd-text"],
    },
  },
  projects: [
    { name: "e2e", testMatch: "*.spec.ts" },
    {
      // Debian's own Firefox, over WebDriver BiDi. Playwright 1.65 sends a command that ESR 153 lacks.
      name: "firefox",
      testMatch: "*.spec.ts",
      grep: /@firefox/,
      use: {
        browserName: "firefox",
        channel: "moz-firefox",
        launchOptions: { executablePath: process.env.FIREFOX ?? onPath("firefox-esr") },
      },
    },
    { name: "bench", testMatch: "*bench.ts", timeout: 600_000 },
    { name: "screenshots", testMatch: "*screenshots.ts" },
  ],
});
