import { test as base, expect } from "@playwright/test";
import { Editor } from "./editor";
import { Server } from "./server";

let tenants = 0;

export const test = base.extend<{ editor: Editor }, { server: Server; testStages: boolean }>({
  testStages: [true, { scope: "worker", option: true }],

  server: [
    async ({ testStages }, use) => {
      const server = new Server();
      try {
        if (testStages) server.addTestStages();
        await server.start();
        await use(server);
      } finally {
        await server.dispose();
      }
    },
    { scope: "worker", timeout: 120_000 },
  ],

  // Every test also shows that the page breaks none of its own rules.
  editor: async ({ page, server }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      if (message.text().includes("Content Security Policy")) faults.push(message.text());
    });
    page.on("request", (request) => {
      const own = /^(blob:)?http:\/\/127\.0\.0\.1:\d+\/($|#|api\/|assets\/|healthz|[\da-f-]{36})/;
      if (!own.test(request.url())) faults.push(`loaded ${request.url()}`);
    });
    const editor = new Editor(page, server, tenants++ ? `acme-${tenants}` : "acme");
    await editor.recordNotices();
    await use(editor);
    expect(faults).toEqual([]);
  },
});

export { expect };
