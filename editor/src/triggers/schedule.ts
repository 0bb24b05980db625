// The common schedules as a few choices, to and from cron.
export const RHYTHMS = ["hourly", "daily", "weekdays", "weekly", "monthly", "custom"] as const;

export interface Schedule {
  rhythm: (typeof RHYTHMS)[number];
  /** As an `<input type="time">` has it. */
  time: string;
  /** 0 is Sunday. */
  weekday: string;
  /** "L" is the last of the month. */
  day: string;
  custom: string;
}

export function toCron({ rhythm, time, weekday, day, custom }: Schedule) {
  const [hour = 0, minute = 0] = time.split(":").map(Number);
  const at = `${minute} ${hour}`;
  return {
    hourly: "0 * * * *",
    daily: `${at} * * *`,
    weekdays: `${at} * * 1-5`,
    weekly: `${at} * * ${weekday}`,
    monthly: `${at} ${day} * *`,
    custom,
  }[rhythm];
}

export function fromCron(cron: string): Schedule {
  const [minute = "", hour = "", day = "", , weekday = ""] = cron.split(" ");
  const time = `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;
  const parts = {
    time: /^\d\d:\d\d$/.test(time) ? time : "09:00",
    weekday: /^[0-6]$/.test(weekday) ? weekday : "1",
    day: /^(L|[1-9]|1\d|2[0-8])$/.test(day) ? day : "1",
    custom: cron,
  };
  // Only a choice that writes the same cron again may stand for it.
  const rhythm = RHYTHMS.find((each) => toCron({ ...parts, rhythm: each }) === cron) ?? "custom";
  return { ...parts, rhythm };
}
