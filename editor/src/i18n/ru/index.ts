import type { Words } from "../en";
import { server } from "../server.ru";
import { document } from "./document";
import { formats } from "./formats";
import { forms } from "./forms";
import { pages } from "./pages";
import { run } from "./run";
import { shell } from "./shell";

export const ru: Words = {
  language: "ru",
  ...formats,
  server,
  ...shell,
  ...document,
  ...forms,
  ...run,
  ...pages,
};
