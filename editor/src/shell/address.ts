// Where the user is. It follows the "#", so that it works wherever a host mounts the server.
import { create } from "zustand";

export type PageName =
  "automations" | "graph" | "runs" | "inbox" | "usage" | "connections" | "operator";

type Query = Record<string, string | undefined>;

function read() {
  const [, page = "", item = "", query = ""] =
    /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return {
    /** Empty for the first page of the caller's role. */
    page,
    /** What on that page is open: a pipeline's name, a run's id, a tenant's. */
    item: new URLSearchParams(`item=${item}`).get("item") ?? "",
    query: Object.fromEntries(new URLSearchParams(query)) as Query,
  };
}

export const useAddress = create(read);
addEventListener("hashchange", () => useAddress.setState(read()));

export function linkTo(page: PageName, item = "", query: Query = {}) {
  const given = Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1]));
  const search = given.length ? `?${new URLSearchParams(given).toString()}` : "";
  return `#/${page}${item && `/${encodeURIComponent(item)}`}${search}`;
}

export function go(link: string, how: "pushState" | "replaceState" = "pushState") {
  if (link === location.hash) return;
  history[how](null, "", link);
  useAddress.setState(read());
}
