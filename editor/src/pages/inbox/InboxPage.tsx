import { CircleCheck } from "lucide-react";
import { listQuestions } from "../../api/routes";
import type { Asked } from "../../api/types";
import { useWords } from "../../i18n";
import { sendAnswer, type Send } from "../../questions/drafts";
import { QuestionForms } from "../../questions/QuestionForms";
import { linkTo } from "../../shell/address";
import { notify } from "../../shell/notices";
import { useMay } from "../../shell/session";
import { Ago } from "../../ui/Ago";
import { Button } from "../../ui/Button";
import { Await, Blank, Page } from "../../ui/Page";
import { LIVE_MS, usePages } from "../../ui/useLoaded";

const PAGE_SIZE = 20;

const load = (cursor?: string) => listQuestions({ cursor, limit: PAGE_SIZE });

export function InboxPage() {
  const t = useWords();
  const { items, more, ...state } = usePages(load, undefined, LIVE_MS);
  const send: Send = async (run, body) => {
    await sendAnswer(run, body).finally(state.reload);
    notify(t.inbox.sent);
  };
  const blank = <Blank icon={CircleCheck} title={t.inbox.none} hint={t.inbox.noneHint} />;
  return (
    <Page title={t.nav.inbox} about={t.inbox.about}>
      <Await value={items} {...state}>
        {(open) => (
          <QuestionForms
            open={open}
            batch={Infinity}
            send={send}
            origin={(question) => <Origin {...question} />}
            blank={blank}
          />
        )}
      </Await>
      {more && <Button onClick={more}>{t.showMore}</Button>}
    </Page>
  );
}

function Origin({ run, name = null, opened }: Asked) {
  const t = useWords();
  const title = name ?? t.runs.unsaved;
  return (
    <>
      {useMay("read") ? (
        <a className="link" href={linkTo("runs", run)}>
          {title}
        </a>
      ) : (
        title
      )}
      {opened !== undefined && (
        <>
          {" · "}
          <Ago time={opened} />
        </>
      )}
    </>
  );
}
