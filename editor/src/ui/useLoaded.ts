import { useEffect, useState } from "react";
import { useConnection } from "../api/client";
import type { Page } from "../api/types";
import { attempt, explain } from "../shell/notices";

/** What `load` gives. It is asked again when `load` or `version` changes, or the server is back. */
export function useLoaded<T>(load: () => Promise<T>, version?: unknown) {
  const [result, setResult] = useState<{ value?: T; error?: string }>({});
  const online = useConnection((connection) => connection.online);
  useEffect(() => {
    let wanted = true;
    load().then(
      (value) => wanted && setResult({ value }),
      (error: unknown) => wanted && setResult({ error: explain(error) }),
    );
    return () => void (wanted = false);
  }, [load, version, online]);
  return result;
}

/** A paged list, with `more` for as long as there is more. */
export function usePages<T>(load: (cursor?: string) => Promise<Page<T>>, version?: unknown) {
  const { value: first, error } = useLoaded(load, version);
  const [grown, setGrown] = useState<{ first: Page<T>; all: Page<T> }>();
  const all = grown && grown.first === first ? grown.all : first;
  const cursor = all?.next;
  if (!first || !all || !cursor) return { items: all?.items, error };
  const append = ({ items, next }: Page<T>) =>
    setGrown({ first, all: { items: [...all.items, ...items], next } });
  return { items: all.items, error, more: () => attempt(load(cursor).then(append)) };
}
