import { useState } from "react";
import { useTracing } from "../canvas/tracing";
import { useValue } from "../document/store";
import { Control, type Bound } from "../fields/fields";
import { NameInput } from "../fields/inputs";
import { VARIABLES } from "../fields/suggestions";
import { asText } from "../json/json";
import { canWriteAs, writeAs } from "./renames";

interface Props extends Bound {
  /** Where the name is not simply the value at `path`. */
  name?: string;
  optional?: boolean;
  placeholder?: string;
}

/** The name of a variable at a place that writes it. When it changes, its readers follow. */
export function WriteField({ path, name, ...rest }: Props) {
  const [focused, setFocused] = useState(false);
  const value = asText(useValue(path));
  useTracing(focused ? (name ?? value) : undefined);
  return (
    <Control path={path} onFocus={() => setFocused(true)} onBlur={() => setFocused(false)}>
      <NameInput
        {...rest}
        isVariable
        name={name ?? value}
        list={VARIABLES}
        isTaken={(wanted) => !canWriteAs(path, wanted)}
        onRename={(wanted) => writeAs(path, wanted)}
      />
    </Control>
  );
}
