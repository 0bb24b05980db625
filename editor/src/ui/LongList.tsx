import { useVirtualizer } from "@tanstack/react-virtual";
import { useEffect, useRef, type KeyboardEvent, type ReactNode } from "react";

const ROW_HEIGHT = 26;

interface Props<T> {
  label: string;
  /** May grow in place. */
  items: readonly T[];
  chosen: T | undefined;
  onChoose: (item: T) => void;
  children: (item: T, index: number) => ReactNode;
}

/** A list that draws only the rows in view, and follows its end until the user scrolls away. */
export function LongList<T>({ label, items, chosen, onChoose, children }: Props<T>) {
  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const count = items.length;
  // eslint-disable-next-line react-hooks/incompatible-library -- this app has no React Compiler
  const rows = useVirtualizer({
    count,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 8,
  });
  useEffect(() => {
    if (following.current) scroller.current?.scrollTo({ top: count * ROW_HEIGHT });
  }, [count]);

  function onKeyDown(event: KeyboardEvent) {
    const at = chosen === undefined ? -1 : items.indexOf(chosen);
    const index = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: count - 1 }[event.key] ?? -1;
    const item = items[index];
    if (item === undefined) return;
    event.preventDefault();
    rows.scrollToIndex(index);
    onChoose(item);
  }

  return (
    <div
      ref={scroller}
      className="long-list"
      role="listbox"
      aria-label={label}
      tabIndex={0}
      onKeyDown={onKeyDown}
      onWheel={() => (following.current = false)}
      onPointerDown={() => (following.current = false)}
      onFocus={() => (following.current = false)}
      onScroll={({ currentTarget: { scrollTop, scrollHeight, clientHeight } }) => {
        if (scrollHeight - scrollTop - clientHeight < 1) following.current = true;
      }}
    >
      <div style={{ height: rows.getTotalSize() }}>
        {rows.getVirtualItems().map(({ index, start }) => {
          const item = items[index] as T;
          return (
            <div
              key={index}
              role="option"
              aria-selected={item === chosen}
              aria-posinset={index + 1}
              aria-setsize={count}
              style={{ top: start, height: ROW_HEIGHT }}
              onClick={() => onChoose(item)}
            >
              {children(item, index)}
            </div>
          );
        })}
      </div>
    </div>
  );
}
