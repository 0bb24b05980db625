/** What the server bills in. It is one for all tenants, and known before any amount is shown. */
export const billing = { currency: "USD" };

const MOST_DIGITS = 15;
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;

/** Two decimals, or as many as two significant digits take. */
const decimalsFor = (value: number) =>
  value ? Math.min(Math.max(2, 1 - Math.floor(Math.log10(Math.abs(value)))), MOST_DIGITS) : 2;

/** Enough decimals to show that two amounts differ. */
export function decimalsApart(a: number, b: number) {
  let decimals = Math.max(decimalsFor(a), decimalsFor(b));
  while (a !== b && a.toFixed(decimals) === b.toFixed(decimals) && decimals < MOST_DIGITS)
    decimals++;
  return decimals;
}

/** `value`, raised to the last digit that is shown of it, for an amount that is a ceiling. */
export function roundedUp(value: number) {
  const scale = 10 ** decimalsFor(value);
  return Math.ceil(Number((value * scale).toPrecision(12))) / scale;
}

/** Numbers and times as `language` writes them. */
export function formatsOf(language: string, justNow: string) {
  const known = new Map<string, Intl.NumberFormat>();
  function numbers(options: Intl.NumberFormatOptions) {
    const key = JSON.stringify(options);
    const format = known.get(key) ?? new Intl.NumberFormat(language, options);
    known.set(key, format);
    return format;
  }
  function dates(options: Intl.DateTimeFormatOptions) {
    let format: Intl.DateTimeFormat | undefined;
    return (time: number) => (format ??= new Intl.DateTimeFormat(language, options)).format(time);
  }
  const moments = dates({ dateStyle: "medium", timeStyle: "short" });
  const months = dates({ month: "long", year: "numeric", timeZone: "UTC" });
  const days = dates({ month: "short", day: "numeric", timeZone: "UTC" });
  const weekdays = dates({ weekday: "long", timeZone: "UTC" });
  const relative = new Intl.RelativeTimeFormat(language, { numeric: "always" });
  const plurals = new Intl.PluralRules(language);

  const number = (value: number, decimals = value < 0.01 ? decimalsFor(value) - 1 : 2) =>
    numbers({ maximumFractionDigits: decimals }).format(value);

  const money = (amount: string | number, decimals = decimalsFor(Number(amount))) =>
    numbers({
      style: "currency",
      ...billing,
      minimumFractionDigits: 2,
      maximumFractionDigits: decimals,
    }).format(amount as number);

  function ago(seconds: number) {
    const past = Math.max(0, Date.now() / 1000 - seconds);
    if (past > 7 * 86_400) return moments(seconds * 1000);
    const [unit, size] = UNITS.find(([, length]) => past >= length) ?? [];
    return unit ? relative.format(-Math.floor(past / size), unit) : justNow;
  }

  return {
    number,
    money,
    /** So much of a meter. */
    amount: (meter: string, value: number, decimals?: number) =>
      meter === "cost" ? money(value, decimals) : number(value, decimals),
    ago,
    ahead(seconds: number) {
      const left = seconds - Date.now() / 1000;
      const [unit, size] = UNITS.find(([, length]) => left >= length) ?? UNITS[2];
      return relative.format(Math.max(1, Math.round(left / size)), unit);
    },
    moment: (seconds: number) => moments(seconds * 1000),
    momentIn: (seconds: number, timeZone: string) =>
      dates({ dateStyle: "full", timeStyle: "short", timeZone })(seconds * 1000),
    /** From Sunday, which is 0. The year 2023 began on one. */
    weekday: (day: number) => weekdays(Date.UTC(2023, 0, 1 + day)),
    month: (yearAndMonth: string) => months(Date.parse(yearAndMonth)),
    day: (date: string) => days(Date.parse(date)),
    count: (n: number, forms: Partial<Record<Intl.LDMLPluralRule, string>> & { other: string }) =>
      `${number(n)} ${forms[plurals.select(n)] ?? forms.other}`,
  };
}
