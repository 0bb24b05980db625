// The fields of each kind of trigger.
import { useCallback, useId, useState } from "react";
import { getEventTypes, getSchedule, getSecrets } from "../api/routes";
import type { When } from "../api/types";
import { useWords } from "../i18n";
import { Fault, Fold, Hint } from "../ui/Section";
import { useLoaded } from "../ui/useLoaded";
import { Value } from "../ui/Value";
import { EventFilter } from "./EventFilter";
import { fromCron, RHYTHMS, toCron, type Schedule } from "./schedule";
import { inWords } from "./wording";

interface Props<Key extends string> {
  on: Extract<When, Record<Key, unknown>>;
  onChange: (on: When) => void;
}

/** Every month has these. */
const DAYS = Array.from({ length: 28 }, (_, n) => String(n + 1));
const WEEKDAYS = ["1", "2", "3", "4", "5", "6", "0"];

interface ChoiceProps<T> {
  label: string;
  value: T;
  options: readonly T[];
  titleOf: (option: T) => string;
  onChange: (value: T) => void;
}

function Choice<T extends string>({ label, value, options, titleOf, onChange }: ChoiceProps<T>) {
  return (
    <label>
      {label}
      <select value={value} onChange={(event) => onChange(event.target.value as T)}>
        {(options.includes(value) ? options : [value, ...options]).map((option) => (
          <option key={option} value={option}>
            {titleOf(option)}
          </option>
        ))}
      </select>
    </label>
  );
}

export function ScheduleFields({ on, onChange }: Props<"cron">) {
  const words = useWords();
  const t = words.triggers;
  const [schedule, setSchedule] = useState(() => fromCron(on.cron));
  const { rhythm } = schedule;
  function change(part: Partial<Schedule>) {
    const next = { ...schedule, custom: on.cron, ...part };
    setSchedule(next);
    onChange({ ...on, cron: toCron(next) });
  }
  return (
    <>
      <div className="columns">
        <Choice
          label={t.repeat}
          value={rhythm}
          options={RHYTHMS}
          titleOf={(each) => t.rhythms[each]}
          onChange={(each) => change({ rhythm: each })}
        />
        {rhythm === "weekly" && (
          <Choice
            label={t.day}
            value={schedule.weekday}
            options={WEEKDAYS}
            titleOf={(each) => words.weekday(Number(each))}
            onChange={(weekday) => change({ weekday })}
          />
        )}
        {rhythm === "monthly" && (
          <Choice
            label={t.day}
            value={schedule.day}
            options={[...DAYS, "L"]}
            titleOf={(each) => (each === "L" ? t.lastDay : each)}
            onChange={(day) => change({ day })}
          />
        )}
        {rhythm === "custom" && (
          <label>
            {t.cron}
            <input
              className="mono"
              required
              value={schedule.custom}
              onChange={(event) => change({ custom: event.target.value })}
            />
          </label>
        )}
        {rhythm !== "custom" && rhythm !== "hourly" && (
          <label>
            {t.time}
            <input
              type="time"
              required
              value={schedule.time}
              onChange={(event) => change({ time: event.target.value })}
            />
          </label>
        )}
        <Choice
          label={t.timezone}
          value={on.timezone}
          options={[...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])]}
          titleOf={(each) => each.replaceAll("_", " ")}
          onChange={(timezone) => onChange({ ...on, timezone })}
        />
      </div>
      <ComingTimes {...on} />
    </>
  );
}

/** As the server will keep them, so that what it would refuse shows before Save. */
function ComingTimes({ cron, timezone }: { cron: string; timezone: string }) {
  const t = useWords();
  const load = useCallback(
    async () => ({ cron, timezone, ...(await getSchedule(cron, timezone)) }),
    [cron, timezone],
  );
  const { value, error } = useLoaded(load);
  if (error || !value) return <Fault>{error}</Fault>;
  return (
    <section className="coming" aria-label={t.triggers.coming}>
      <b>{inWords(value, t)}</b>
      <ul>
        {value.next.map((time) => (
          <li key={time}>{t.momentIn(time, value.timezone)}</li>
        ))}
      </ul>
    </section>
  );
}

export function WebhookFields({ on, url, onChange }: Props<"webhook"> & { url?: string | null }) {
  const t = useWords().triggers;
  const secrets = useLoaded(getSecrets).value?.names ?? [];
  const { secret = "" } = on.webhook;
  return (
    <>
      {url && (
        <label>
          {t.address}
          <input
            className="mono"
            readOnly
            value={new URL(url, document.baseURI).href}
            onFocus={(event) => event.target.select()}
          />
        </label>
      )}
      <Hint>{url ? t.webhookHint : t.newWebhookHint}</Hint>
      {(secret || secrets.length > 0) && (
        <Choice
          label={t.signedWith}
          value={secret}
          options={["", ...secrets]}
          titleOf={(name) => name || t.unsigned}
          onChange={(name) => onChange({ webhook: name ? { secret: name } : {} })}
        />
      )}
    </>
  );
}

export function EventFields({ on, onChange }: Props<"event">) {
  const t = useWords().triggers;
  const list = useId();
  const declared = useLoaded(getEventTypes).value?.events ?? [];
  const known = declared.find(({ type }) => type === on.event);
  return (
    <>
      <label>
        {t.event}
        <input
          required
          list={list}
          placeholder={declared[0]?.type}
          value={on.event}
          onChange={(event) => onChange({ ...on, event: event.target.value })}
        />
      </label>
      <datalist id={list}>
        {declared.map(({ type, description }) => (
          <option key={type} value={type} label={description ?? undefined} />
        ))}
      </datalist>
      <Hint>{known?.description}</Hint>
      <EventFilter
        when={on.when ?? ""}
        example={known?.example}
        onChange={(when) => onChange({ ...on, when: when || undefined })}
      />
      {known?.example != null && (
        <Fold title={t.example} filled>
          <Value value={known.example} />
        </Fold>
      )}
    </>
  );
}
