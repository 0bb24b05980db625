import { startOf } from "../document/graph";
import { graphOf, useDocument } from "../document/store";
import type { Box } from "../layout/geometry";
import { sceneOf } from "../layout/scene";

const SIZE = { width: 320, height: 60 };
/** As long as the line under `.trigger-card`. */
const GAP = 24;

/** Where the trigger's card stands. A subpipeline has none. */
export function triggerBox(state = useDocument.getState()): Box | undefined {
  const graph = graphOf(state);
  const start = sceneOf(graph).cards.get(startOf(graph)?.key ?? "");
  if (!start || state.scope.length) return undefined;
  return { ...SIZE, x: start.x + (start.width - SIZE.width) / 2, y: start.y - GAP - SIZE.height };
}
