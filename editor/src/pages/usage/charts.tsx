import type { Usage } from "../../api/types";
import { useWords } from "../../i18n";
import { linkTo } from "../../shell/address";
import { Sheet } from "../../ui/Page";
import { Hint } from "../../ui/Section";

const DAY_MS = 86_400_000;
const LABEL_EVERY = 7;

/** Each group's spend: in money, or where the host has set no price, in steps. */
function useSpend({ groups, meters }: Usage) {
  const t = useWords();
  const isPriced = meters.some(({ cost }) => cost !== null);
  const amounts = new Map(
    groups?.map((group) => [
      group.key,
      isPriced ? Number(group.total) : (group.meters.find((m) => m.meter === "steps")?.spent ?? 0),
    ]),
  );
  const most = Math.max(0, ...amounts.values());
  return { amounts, most, word: (n: number) => (isPriced ? t.money(n) : t.history.steps(n)) };
}

/** The next of 1, 2, 4, 6, 8, 10, 20…, so that its half is a round figure too. */
function roundAbove(value: number) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((each) => each * unit >= value) ?? 10);
}

function daysOf(month: string) {
  const first = Date.parse(month);
  const days = Array.from({ length: 31 }, (_, n) => new Date(first + n * DAY_MS).toISOString());
  return days.map((day) => day.slice(0, 10)).filter((day) => day.startsWith(month));
}

export function ByDay({ usage }: { usage: Usage }) {
  const t = useWords();
  const { amounts, most, word } = useSpend(usage);
  const top = most && roundAbove(most);
  return (
    <Sheet title={t.usage.byDay} aside={<small>{t.usage.inUtc}</small>}>
      {top ? (
        <div className="chart">
          <div className="scale" aria-hidden>
            {[top, top / 2, 0].map((mark) => (
              <small key={mark}>{word(mark)}</small>
            ))}
          </div>
          <ul>
            {daysOf(usage.month).map((day, index) => {
              const amount = amounts.get(day) ?? 0;
              const label = `${t.day(day)}: ${word(amount)}`;
              return (
                <li key={day} aria-label={label} data-label={label}>
                  {amount > 0 && <span style={{ height: `${(amount / top) * 100}%` }} />}
                  {index % LABEL_EVERY === 0 && <small aria-hidden>{t.day(day)}</small>}
                </li>
              );
            })}
          </ul>
        </div>
      ) : (
        <Hint>{t.plan.noUsage}</Hint>
      )}
    </Sheet>
  );
}

export function ByAutomation({ usage }: { usage: Usage }) {
  const t = useWords();
  const { amounts, most, word } = useSpend(usage);
  const ranked = [...amounts].filter(([, amount]) => amount > 0).sort((a, b) => b[1] - a[1]);
  return (
    <Sheet title={t.usage.byAutomation}>
      <ul className="meters">
        {ranked.map(([name, amount]) => (
          <li key={name ?? ""} className="meter">
            {name === null ? (
              <span>{t.runs.unsaved}</span>
            ) : (
              <a href={linkTo("runs", "", { name })}>{name}</a>
            )}{" "}
            <b className="amount">{word(amount)}</b>
            <span className="bar" aria-hidden>
              <span style={{ width: `${(amount / most) * 100}%` }} />
            </span>
          </li>
        ))}
      </ul>
      {!ranked.length && <Hint>{t.plan.noUsage}</Hint>}
    </Sheet>
  );
}
