/** Numbers and times as `language` writes them. */
export function formatsOf(language: string) {
  const plain = new Intl.NumberFormat(language, { maximumFractionDigits: 2 });
  const tiny = new Intl.NumberFormat(language, { maximumSignificantDigits: 1 });
  const exact = new Intl.NumberFormat(language, {
    minimumFractionDigits: 2,
    maximumFractionDigits: 20,
  });
  const moments = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short" });
  const months = new Intl.DateTimeFormat(language, {
    month: "long",
    year: "numeric",
    timeZone: "UTC",
  });
  const plurals = new Intl.PluralRules(language);
  const number = (value: number) => (value < 0.01 ? tiny : plain).format(value);
  return {
    number,
    money: (decimal: string | null) => exact.format((decimal ?? "0") as Intl.StringNumericLiteral),
    moment: (seconds: number) => moments.format(seconds * 1000),
    month: (yearAndMonth: string) => months.format(new Date(yearAndMonth)),
    count: (n: number, forms: Partial<Record<Intl.LDMLPluralRule, string>> & { other: string }) =>
      `${number(n)} ${forms[plurals.select(n)] ?? forms.other}`,
  };
}
