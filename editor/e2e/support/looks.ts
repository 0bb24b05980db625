import { en } from "../../src/i18n/en";
import { ru } from "../../src/i18n/ru";
import type { Editor } from "./editor";
import { test } from "./fixtures";

const LOOKS = [
  { t: en, colorScheme: "light" },
  { t: ru, colorScheme: "dark" },
  { t: en, colorScheme: "dark" },
  { t: ru, colorScheme: "light" },
] as const;

/** Declares `tour` as a test in each language and theme. Its pictures go to test-results/screens. */
export function inEachLook(
  tour: (editor: Editor, shoot: (name: string) => Promise<void>) => Promise<void>,
) {
  for (const { t, colorScheme } of LOOKS) {
    test.describe(() => {
      test.use({ colorScheme, locale: t.language });

      test(`${t.language}-${colorScheme}`, async ({ editor, page }, { title }) => {
        editor.t = t;
        await tour(editor, async (name) => {
          await page.mouse.move(0, 0);
          await page.waitForTimeout(400);
          await page.screenshot({
            path: `test-results/screens/${title}-${name}.png`,
            animations: "disabled",
          });
        });
      });
    });
  }
}
