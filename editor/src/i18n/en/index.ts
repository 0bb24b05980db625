import { server } from "../server.en";
import { document } from "./document";
import { formats } from "./formats";
import { forms } from "./forms";
import { pages } from "./pages";
import { run } from "./run";
import { shell } from "./shell";

export const en = {
  language: "en",
  ...formats,
  server,
  ...shell,
  ...document,
  ...forms,
  ...run,
  ...pages,
};

export type Words = typeof en;
