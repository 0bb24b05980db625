import { useCallback, useEffect, useState } from "react";
import { useConnection } from "../api/client";
import type { Page } from "../api/types";
import { explain } from "../shell/notices";

/** How often a live view asks again. */
export const LIVE_MS = 2000;

export interface Loaded<T> {
  /** The last that came. It stays while a newer one is on its way, or fails. */
  value?: T;
  error?: string;
  reload: () => void;
}

/**
 * What `load` gives. It is asked again when `load` or `version` changes, when the server is back,
 * and `everyMs` after each answer for as long as the tab is in sight.
 */
export function useLoaded<T>(load: () => Promise<T>, version?: unknown, everyMs = 0): Loaded<T> {
  const [result, setResult] = useState<{ value?: T; error?: string }>({});
  const [reloads, setReloads] = useState(0);
  const online = useConnection((connection) => connection.online);
  useEffect(() => {
    let wanted = true;
    let timer: ReturnType<typeof setTimeout> | undefined;
    function later() {
      if (wanted && everyMs) timer = setTimeout(() => (document.hidden ? later() : ask()), everyMs);
    }
    function ask() {
      load()
        .then(
          (value) => wanted && setResult({ value }),
          (error: unknown) => wanted && setResult((last) => ({ ...last, error: explain(error) })),
        )
        .finally(later);
    }
    ask();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [load, version, online, reloads, everyMs]);
  return { ...result, reload: useCallback(() => setReloads((count) => count + 1), []) };
}

/** A paged list, with `more` for as long as there is more. Asking again renews all that is shown. */
export function usePages<T>(
  load: (cursor?: string) => Promise<Page<T>>,
  version?: unknown,
  everyMs = 0,
) {
  const [pages, setPages] = useState(1);
  const loadShown = useCallback(async () => {
    const shown = await load();
    for (let count = 1; count < pages && shown.next; count++) {
      const { items, next } = await load(shown.next);
      shown.items.push(...items);
      shown.next = next;
    }
    return shown;
  }, [load, pages]);
  const { value, error, reload } = useLoaded(loadShown, version, everyMs);
  const more = value?.next ? () => setPages(pages + 1) : undefined;
  return { items: value?.items, error, reload, more };
}
