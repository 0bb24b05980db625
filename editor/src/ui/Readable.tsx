import { useWords } from "../i18n";
import { entries, isObject, type Json } from "../json/json";
import { Value } from "./Value";

const DEEPEST = 3;
const LONGEST = 50;

/** A value for someone who does not read JSON. What is too deep or too long stays JSON. */
export function Readable({ value, depth = 0 }: { value: Json | undefined; depth?: number }) {
  const t = useWords();
  if (typeof value === "boolean") return <div>{value ? t.yes : t.no}</div>;
  const members = Array.isArray(value) ? value : isObject(value) ? entries(value) : null;
  if (value == null || value === "" || members?.length === 0) return <div>—</div>;
  if (!members || depth >= DEEPEST || members.length > LONGEST) return <Value value={value} />;
  if (Array.isArray(value)) {
    return (
      <ul className="readable">
        {value.map((item, index) => (
          <li key={index}>
            <Readable value={item} depth={depth + 1} />
          </li>
        ))}
      </ul>
    );
  }
  return (
    <dl className="values readable">
      {entries(value).map(([name, member]) => (
        <div key={name}>
          <dt>{name.replaceAll("_", " ")}</dt>
          <dd>
            <Readable value={member} depth={depth + 1} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
