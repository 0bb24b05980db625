import { useEffect } from "react";
import { create } from "zustand";

/** The variable whose writers and readers the cards show. */
export const useTraced = create<string | null>(() => null);

/** Traces `name` for as long as it is given. */
export function useTracing(name: string | undefined) {
  useEffect(() => {
    if (!name) return;
    useTraced.setState(name, true);
    return () => useTraced.setState(null, true);
  }, [name]);
}
