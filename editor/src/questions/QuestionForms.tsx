import { Suspense, useState, type ReactNode } from "react";
import type { Asked } from "../api/types";
import { ObjectEditor } from "../fields/fields";
import { schemaOfType } from "../fields/schema";
import { SchemaInput } from "../fields/SchemaInput";
import { useWords } from "../i18n";
import { entries, keys } from "../json/json";
import { getIn, setIn } from "../json/path";
import { useMay } from "../shell/session";
import { Form } from "../ui/Action";
import { Button } from "../ui/Button";
import { Readable } from "../ui/Readable";
import { Hint } from "../ui/Section";
import { useHasSettled } from "../ui/useHasSettled";
import { setDraft, submit, useDrafts, type Given, type Send } from "./drafts";

const BATCH = 20;

interface Props {
  open: Asked[];
  /** The run that they are of, unless they are of any. */
  run?: string;
  send: Send;
  /** Those that are known to have been given, by the question's id. */
  answers?: ReadonlyMap<string, Given>;
  /** Says where a question comes from. */
  origin?: (question: Asked) => ReactNode;
  blank?: ReactNode;
  /** How many to show at a time. */
  batch?: number;
}

/** A form for each open question. One that was begun here stays until its fate has been seen. */
export function QuestionForms({ open, run, send, answers, origin, blank, batch = BATCH }: Props) {
  const t = useWords();
  const drafts = useDrafts();
  const [room, setRoom] = useState(batch);
  const ids = new Set(open.map(({ id }) => id));
  const closed = [...drafts.values()]
    .map(({ question }) => question)
    .filter((question) => !ids.has(question.id) && question.run === (run ?? question.run));
  const all = [...closed, ...open]
    .filter(({ id }) => drafts.get(id)?.progress !== "taken")
    .sort((a, b) => (a.opened ?? 0) - (b.opened ?? 0));
  return (
    <>
      {all.slice(0, room).map((question, place) => {
        const { progress, winner = answers?.get(question.id) } = drafts.get(question.id) ?? {};
        const isLate = progress === "late" || (!progress && !ids.has(question.id) && winner);
        return (
          <article key={question.id} className="question stack">
            <header>
              <strong>{question.prompt ?? question.input}</strong>
              <small>{origin?.(question) ?? question.path}</small>
            </header>
            {keys(question.shown).length > 0 && (
              <div className="shown" tabIndex={0}>
                <Readable value={question.shown} />
              </div>
            )}
            {isLate ? (
              <TooLate question={question} winner={winner} />
            ) : (
              <AnswerForm question={question} place={place} send={send} />
            )}
          </article>
        );
      })}
      {all.length > room && <Button onClick={() => setRoom(room + batch)}>{t.showMore}</Button>}
      {!all.length && blank}
    </>
  );
}

function TooLate({ question, winner }: { question: Asked; winner: Given | undefined }) {
  const t = useWords();
  const mayBeOwn = useDrafts((drafts) => drafts.get(question.id)?.isInDoubt);
  return (
    <div className="callout stack" role="alert">
      <p>{winner && !mayBeOwn ? t.questions.answeredFirst : t.questions.closed}</p>
      {winner && <Answer by={winner.by} payload={winner.payload} />}
      <div className="actions">
        <Button onClick={() => setDraft(question, { progress: "taken" })}>{t.close}</Button>
      </div>
    </div>
  );
}

export function Answer({ by, payload, path }: Given) {
  const t = useWords().questions;
  return (
    <div>
      <p>
        <b>{by ? t.answeredBy(by) : t.answered}</b>
      </p>
      <small>{path}</small>
      <Readable value={payload} />
    </div>
  );
}

function AnswerForm({ question, place, send }: { question: Asked; place: number; send: Send }) {
  const t = useWords();
  const hasSettled = useHasSettled(place);
  const payload = useDrafts((drafts) => drafts.get(question.id)?.payload) ?? {};
  const [mayAnswer, mayEdit] = [useMay("answer"), useMay("edit")];
  const [asJson, setAsJson] = useState(false);
  const deadline = question.deadline !== null && (
    <Hint>{t.questions.openUntil(t.moment(question.deadline))}</Hint>
  );
  if (!mayAnswer) return deadline;
  const toggle = mayEdit && (
    <Button look="quiet" aria-pressed={asJson} onClick={() => setAsJson(!asJson)}>
      JSON
    </Button>
  );
  return (
    <Form
      label={question.path ?? question.prompt ?? question.input}
      action={t.questions.send}
      extra={toggle}
      disabled={!hasSettled}
      onSubmit={() => submit(question, send)}
    >
      {asJson ? (
        <Suspense>
          <ObjectEditor
            label={t.questions.answer}
            value={payload}
            onChange={(typed) => setDraft(question, { payload: typed })}
          />
        </Suspense>
      ) : (
        entries(question.payload_schema).map(([name, type]) => (
          <div key={name} className="answer-field">
            <span>{name.replaceAll("_", " ")}</span>
            <SchemaInput
              ask
              label={name}
              schema={schemaOfType(type)}
              value={getIn(payload, [name])}
              onChange={(value) => setDraft(question, { payload: setIn(payload, [name], value) })}
            />
          </div>
        ))
      )}
      {deadline}
    </Form>
  );
}
