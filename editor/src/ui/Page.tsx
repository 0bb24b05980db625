// What the pages other than the graph are made of.
import { ChevronLeft, CloudAlert, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { useWords } from "../i18n";
import { Button } from "./Button";
import { Fault } from "./Section";

interface PageProps {
  title: string;
  about?: ReactNode;
  back?: { link: string; title: string };
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, about, back, actions, children }: PageProps) {
  return (
    // Focusable, so that the keyboard can scroll a page that has no control.
    <main className="page" tabIndex={0}>
      <header>
        <div>
          {back && (
            <a className="link back" href={back.link}>
              <ChevronLeft size={14} />
              {back.title}
            </a>
          )}
          <h1>{title}</h1>
          {about && <p>{about}</p>}
        </div>
        {actions && <div className="actions">{actions}</div>}
      </header>
      {children}
    </main>
  );
}

export function Sheet(props: { title: string; aside?: ReactNode; children: ReactNode }) {
  return (
    <section className="sheet padded" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

interface BlankProps {
  icon: LucideIcon;
  title: string;
  hint?: string;
  children?: ReactNode;
}

export function Blank({ icon: Icon, title, hint, children }: BlankProps) {
  return (
    <div className="blank">
      <Icon size={22} />
      <strong>{title}</strong>
      {hint && <p>{hint}</p>}
      {children}
    </div>
  );
}

export function Loading() {
  const t = useWords();
  return (
    <div className="loading" role="progressbar" aria-label={t.loading}>
      <span />
      <span />
      <span />
    </div>
  );
}

export function Failed({ error, retry }: { error: string; retry: () => void }) {
  const t = useWords();
  return (
    <div role="alert">
      <Blank icon={CloudAlert} title={t.cannotLoad} hint={error}>
        <Button onClick={retry}>{t.tryAgain}</Button>
      </Blank>
    </div>
  );
}

interface AwaitProps<T> {
  value?: T;
  error?: string;
  reload: () => void;
  children: (value: T) => ReactNode;
}

/** What has been loaded, or else that it is on its way or has failed. */
export function Await<T>({ value, error, reload, children }: AwaitProps<T>) {
  const t = useWords();
  if (value === undefined) return error ? <Failed error={error} retry={reload} /> : <Loading />;
  return (
    <>
      <Fault>{error && `${t.mayBeStale} ${error}`}</Fault>
      {children(value)}
    </>
  );
}

interface RowsProps<T> extends Omit<AwaitProps<T[]>, "value" | "children"> {
  label: string;
  items?: T[];
  more?: () => void;
  blank: ReactNode;
  /** Gives an `li`. */
  children: (item: T, place: number) => ReactNode;
}

/** A list from `usePages`, in each of its states. */
export function Rows<T>({ label, items, more, blank, children, ...state }: RowsProps<T>) {
  const t = useWords();
  return (
    <Await value={items} {...state}>
      {(all) =>
        all.length ? (
          <>
            <ul className="sheet rows" aria-label={label}>
              {all.map(children)}
            </ul>
            {more && <Button onClick={more}>{t.showMore}</Button>}
          </>
        ) : (
          blank
        )
      }
    </Await>
  );
}
