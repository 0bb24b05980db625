import { useWords } from "../i18n";

export function Ago({ time }: { time: number }) {
  const t = useWords();
  return (
    <time dateTime={new Date(time * 1000).toISOString()} title={t.moment(time)}>
      {t.ago(time)}
    </time>
  );
}
