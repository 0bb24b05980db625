import { useWords } from "../i18n";

const STATES = ["running", "waiting", "completed", "failed", "budget_exceeded", "stopped"] as const;

/** The query for runs in one of the filter's states. */
export const byState = (state: string | undefined) =>
  state === "running" ? { status: state } : { outcome: STATES.find((each) => each === state) };

export function StateFilter(props: { value: string; onChange: (state: string) => void }) {
  const t = useWords();
  return (
    <select
      aria-label={t.runs.state}
      value={props.value}
      onChange={(event) => props.onChange(event.target.value)}
    >
      <option value="">{t.runs.anyState}</option>
      {STATES.map((state) => (
        <option key={state} value={state}>
          {t.phases[state]}
        </option>
      ))}
    </select>
  );
}
