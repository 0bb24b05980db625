import { formatsOf } from "../formats";

export const formats = formatsOf("en");
export const { number, count } = formats;
