import { create } from "zustand";

export type SideTab = "inspect" | "plan" | "run" | "history";
export type DockTab = "problems" | "steps" | "events" | "text";

interface Panels {
  side: SideTab;
  dock: DockTab | null;
  json: boolean;
  dialog: "open" | "save" | "token" | "keys" | null;
}

export const usePanels = create<Panels>(() => ({
  side: "run",
  dock: null,
  json: false,
  dialog: null,
}));

export const show = (panels: Partial<Panels>) => usePanels.setState(panels);
export const closeDialog = () => show({ dialog: null });
