import { useEffect, useState } from "react";

/** Longer than a double click, and than it takes to notice that a list has moved. */
const SETTLE_MS = 700;

/** What a live list has just put under the pointer must not take a click meant for its neighbour. */
export function useHasSettled(place: number) {
  const [settledAt, settle] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => settle(place), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [place]);
  return settledAt === place;
}
