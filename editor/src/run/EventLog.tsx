import { useState } from "react";
import type { RunEvent } from "../api/types";
import { useWords } from "../i18n";
import { asText, entries, keys } from "../json/json";
import { LongList } from "../ui/LongList";
import { preview } from "../ui/preview";
import { Values } from "../ui/Value";
import type { Trace } from "./trace";

/** These are the list of steps, and would bury the rest. A filter that names them shows them. */
const STEPPING = new Set(["node_enter", "node_exit"]);
const ENVELOPE = new Set(["index", "type", "timestamp", "session", "node", "path", "vars"]);

const placeOf = (event: RunEvent) => asText(event.path) || asText(event.node);

function gistOf(event: RunEvent): string {
  const content = "payload" in event ? event.payload : event;
  return entries(content)
    .filter(([key]) => content !== event || !ENVELOPE.has(key))
    .slice(0, 8)
    .map(([key, value]) => `${key}: ${preview(value)}`)
    .join(", ");
}

export function EventLog({ trace, filter }: { trace: Trace; filter: string }) {
  const t = useWords();
  const [chosen, setChosen] = useState<RunEvent>();
  const events = trace.events.filter((event) =>
    filter
      ? event.type.includes(filter) || placeOf(event).includes(filter)
      : !STEPPING.has(event.type),
  );
  return (
    <div className="split">
      <LongList label={t.dock.events} items={events} chosen={chosen} onChoose={setChosen}>
        {(event) => (
          <>
            <span className="ordinal">{event.index}</span>
            <span className="mono subject" data-event={event.type}>
              {event.type}
            </span>
            <span className="mono gist">
              <b>{placeOf(event)}</b>
              {gistOf(event)}
            </span>
          </>
        )}
      </LongList>
      {chosen && (
        <div className="detail scroll" key={chosen.index} tabIndex={0}>
          <Values values={keys(chosen).map((key) => [key, chosen[key]])} />
        </div>
      )}
    </div>
  );
}
