import { history, historyKeymap } from "@codemirror/commands";
import { keymap } from "@codemirror/view";
import type { Json, JsonObject } from "../json/json";
import { JSON_BOX, JsonBox } from "./JsonBox";
import { useJsonText } from "./useJsonText";

const EXTENSIONS = [JSON_BOX, history(), keymap.of(historyKeymap)];

interface Props {
  label: string;
  value: Json | undefined;
  onChange: (value: JsonObject) => void;
}

/** For an object that is no part of the document, and so has a history of its own. */
export default function ObjectEditor({ label, value, onChange }: Props) {
  return <JsonBox label={label} extensions={EXTENSIONS} {...useJsonText(value, onChange)} />;
}
