import { ChartColumn, Inbox, ListChecks, Plug, Users, Workflow, Zap } from "lucide-react";
import { lazy, type ComponentType } from "react";
import { AutomationsPage } from "../pages/automations/AutomationsPage";
import { ConnectionsPage } from "../pages/connections/ConnectionsPage";
import { InboxPage } from "../pages/inbox/InboxPage";
import { OperatorPage } from "../pages/operator/OperatorPage";
import { RunsPage } from "../pages/runs/RunsPage";
import { UsagePage } from "../pages/usage/UsagePage";
import type { PageName } from "./address";
import { may, useSession, type Right } from "./session";

interface Entry {
  name: PageName;
  icon: typeof Zap;
  needs: Right;
  View: ComponentType;
}

/** The canvas is most of the bundle, and an approver's phone never needs it. */
const GraphPage = lazy(() => import("./GraphPage"));

const PAGES: Entry[] = [
  { name: "automations", icon: Zap, needs: "read", View: AutomationsPage },
  { name: "graph", icon: Workflow, needs: "read", View: GraphPage },
  { name: "runs", icon: ListChecks, needs: "read", View: RunsPage },
  { name: "inbox", icon: Inbox, needs: "readQuestions", View: InboxPage },
  { name: "usage", icon: ChartColumn, needs: "read", View: UsagePage },
  { name: "connections", icon: Plug, needs: "read", View: ConnectionsPage },
  { name: "operator", icon: Users, needs: "operate", View: OperatorPage },
];

/** The caller's pages, of which the first is its home. */
export function usePageList() {
  const session = useSession();
  return PAGES.filter(({ needs }) => may(needs, session));
}
