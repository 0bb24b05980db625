import { useCallback } from "react";
import { listQuestions } from "../../api/routes";
import { useDrafts } from "../../questions/drafts";
import { useAddress } from "../../shell/address";
import { useMay } from "../../shell/session";
import { useLoaded } from "../../ui/useLoaded";

const MOST_COUNTED = 9;
const REFRESH_MS = 15_000;

/** How many questions are open, as a badge has it. Empty for none. */
export function useOpenQuestions() {
  const hasBadge = useMay("read");
  const page = useAddress((address) => address.page);
  const settled = useDrafts(
    (all) => [...all.values()].filter((d) => d.progress === "taken").length,
  );
  const load = useCallback(
    async () => (hasBadge ? listQuestions({ limit: MOST_COUNTED }) : null),
    [hasBadge],
  );
  const { value } = useLoaded(load, `${page} ${settled}`, REFRESH_MS);
  return value?.items.length ? `${value.items.length}${value.next ? "+" : ""}` : "";
}
