import { useWords } from "../i18n";
import type { Trace } from "./trace";

const LATEST = 200;

export function StreamedText({ trace }: { trace: Trace }) {
  const t = useWords();
  if (!trace.texts.size) return <p className="empty">{t.dock.noText}</p>;
  return (
    <div className="scroll streamed" role="log" aria-label={t.dock.text} tabIndex={0}>
      <div>
        {[...trace.texts].slice(-LATEST).map(([path, text]) => (
          <article key={path}>
            <small className="mono">{path}</small>
            <p className="value">{text}</p>
          </article>
        ))}
      </div>
    </div>
  );
}
