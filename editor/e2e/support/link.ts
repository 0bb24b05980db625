import type { Page } from "@playwright/test";

/**
 * Holds back the answer to the next `method` request to `address`, as a slow link would.
 * The server has the request at once.
 */
export async function holdAnswer(page: Page, method: string, address: RegExp) {
  const [served, released] = [gate(), gate()];
  let taken = false;
  await page.route(address, async (route) => {
    if (taken || route.request().method() !== method) return route.fallback();
    taken = true;
    // A connection kept for the next fetch could be closed by the server just as it is used.
    const headers = { ...route.request().headers(), connection: "close" };
    const response = await route.fetch({ headers });
    served.open();
    await released.opened;
    await route.fulfill({ response });
  });
  return {
    served: served.opened,
    /** Returns once the page has the answer, and has drawn what it makes of it. */
    async release() {
      await served.opened;
      const arrived = page.waitForEvent(
        "requestfinished",
        (request) => request.method() === method && address.test(request.url()),
      );
      released.open();
      await arrived;
      await page.evaluate(
        () => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))),
      );
    },
  };
}

function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
