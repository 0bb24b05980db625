import { Suspense, useState } from "react";
import type { Question } from "../api/types";
import { ObjectEditor } from "../fields/fields";
import { LiteralInput } from "../fields/inputs";
import { useWords } from "../i18n";
import { asObject, type Json, type JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";
import { explain } from "../shell/notices";
import { Button } from "../ui/Button";
import { Fault, Hint } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { answer, draftAnswer } from "./commands";
import { fieldsOf, type AnswerField } from "./questions";
import { useRun } from "./store";

const BATCH = 20;

export function QuestionForms(props: { questions: Question[]; pipeline: JsonObject }) {
  const t = useWords();
  const [shown, setShown] = useState(BATCH);
  const { questions, pipeline } = props;
  if (!questions.length) return null;
  return (
    <div className="section">
      {questions.slice(0, shown).map((question) => (
        <QuestionForm key={question.id} question={question} fields={fieldsOf(question, pipeline)} />
      ))}
      {questions.length > shown && (
        <Button onClick={() => setShown(shown + BATCH)}>{t.showMore}</Button>
      )}
    </div>
  );
}

function QuestionForm({ question, fields }: { question: Question; fields: AnswerField[] }) {
  const t = useWords();
  const payload = useRun(({ answers }) => asObject(getIn(answers, [question.id])));
  const setPayload = (typed: JsonObject) => draftAnswer(question, typed);
  const [asJson, setAsJson] = useState(false);
  const [sending, setSending] = useState(false);
  const [fault, setFault] = useState("");

  function send() {
    setSending(true);
    setFault("");
    answer(question, payload).catch((error: unknown) => {
      setFault(explain(error));
      setSending(false);
    });
  }

  return (
    <form
      className="question stack"
      aria-label={question.path}
      onSubmit={(event) => {
        event.preventDefault();
        send();
      }}
    >
      <header>
        <strong>{question.input}</strong>
        <small className="mono">{question.path}</small>
      </header>
      {asJson ? (
        <Suspense>
          <ObjectEditor label={t.run.answer} value={payload} onChange={setPayload} />
        </Suspense>
      ) : (
        fields.map((field) => (
          <AnswerInput
            key={field.name}
            {...field}
            value={getIn(payload, [field.name])}
            onChange={(value) => setPayload(setIn(payload, [field.name], value))}
          />
        ))
      )}
      {question.deadline !== null && <Hint>{t.run.answerBy(t.moment(question.deadline))}</Hint>}
      <Fault>{fault}</Fault>
      <div className="actions">
        <Button look="quiet" aria-pressed={asJson} onClick={() => setAsJson(!asJson)}>
          JSON
        </Button>
        <Button look="primary" type="submit" disabled={sending}>
          {t.run.sendAnswer}
        </Button>
      </div>
    </form>
  );
}

interface InputProps extends AnswerField {
  value: Json | undefined;
  onChange: (value: Json | undefined) => void;
}

function AnswerInput({ name, type, value, onChange }: InputProps) {
  const t = useWords();
  const choices = [
    { value: true, title: t.yes },
    { value: false, title: t.no },
  ];
  return (
    <div className="variable">
      <span className="mono">{name}</span>
      {/^bool\b/.test(type) ? (
        <Segments<Json> label={name} options={choices} value={value} onChange={onChange} />
      ) : (
        <LiteralInput
          label={name}
          type={type}
          placeholder={type === "any" ? undefined : type}
          value={value}
          onChange={onChange}
        />
      )}
    </div>
  );
}
