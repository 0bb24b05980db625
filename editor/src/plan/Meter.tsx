import type { ReactNode } from "react";
import { useWords } from "../i18n";
import { meterName, sideBySide } from "./meters";

interface Props {
  name: string;
  spent: number;
  limit: number | null | undefined;
  /** What to write in place of `spent`. */
  figure?: string;
  /** Overrides the tone that `spent` and `limit` would give. */
  tone?: "calm" | "near" | "full" | "exceeded";
  aside?: ReactNode;
  children?: ReactNode;
}

const NEAR = 0.8;

/** Spent against allowed. A meter that nothing limits has no denominator and no bar. */
export function Meter({ name, spent, limit, figure, tone, aside, children }: Props) {
  const t = useWords();
  const share = limit == null ? 0 : spent >= limit ? 1 : spent / limit;
  const level = tone ?? (share === 1 ? "full" : share >= NEAR ? "near" : "calm");
  const [used, allowed] = sideBySide(name, spent, limit ?? spent, t);
  return (
    <li className="meter" data-meter={name} data-tone={level}>
      <span className="name">
        {meterName(name, t)}
        {aside && <small>{aside}</small>}
      </span>{" "}
      <span className="figure">
        <b>{figure ?? used}</b>
        {limit != null && `/${allowed}`}
      </span>
      {limit != null && (
        <span className="bar" aria-hidden>
          {spent > 0 && <span style={{ width: `${share * 100}%` }} />}
        </span>
      )}
      {children && <small>{children}</small>}
    </li>
  );
}
