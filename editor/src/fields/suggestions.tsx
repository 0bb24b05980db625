import { useShallow } from "zustand/shallow";
import { documentOf, useDocument } from "../document/store";
import { variableNames } from "../document/variables";
import { useRun } from "../run/store";
import { useGiven } from "../triggers/given";

/** The id of the list that completes variable names in plain inputs. */
export const VARIABLES = "variable-names";

export const currentVariables = (state = useDocument.getState()) =>
  variableNames(documentOf(state), state.scope, {
    ...useGiven.getState(),
    ...useRun.getState().vars,
  });

export function Suggestions({ id, names }: { id: string; names: readonly string[] }) {
  return (
    <datalist id={id}>
      {names.map((name) => (
        <option key={name} value={name} />
      ))}
    </datalist>
  );
}

export const VariableSuggestions = () => (
  <Suggestions id={VARIABLES} names={useDocument(useShallow(currentVariables))} />
);
