import { formatsOf } from "../formats";

export const formats = formatsOf("en", "just now");
export const { number, count } = formats;
