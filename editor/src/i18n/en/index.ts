import { server } from "../server.en";
import { document } from "./document";
import { formats } from "./formats";
import { run } from "./run";
import { shell } from "./shell";

export const en = { language: "en", ...formats, server, ...shell, ...document, ...run };

export type Words = typeof en;
