import { BaseEdge, type EdgeProps } from "@xyflow/react";
import { memo } from "react";
import { linkKey } from "../document/edits";
import { graphOf, useDocument } from "../document/store";
import { findLane, linkPath } from "../layout/route";
import { sceneOf } from "../layout/scene";
import { useRun } from "../run/store";
import { useDropLink } from "./dropping";
import type { LinkEdge } from "./elements";

export const Link = memo(function Link(props: EdgeProps<LinkEdge>) {
  const { source, target, data } = props;
  const from = { x: props.sourceX, y: props.sourceY - 4 };
  const to = { x: props.targetX, y: props.targetY + 3 };
  const lane = useDocument((state) =>
    findLane(sceneOf(graphOf(state)), { source, target, from, to }),
  );
  const taken = useRun((run) => run.trace?.hops.has(data?.hop ?? "") ?? false);
  const takesDrop = useDropLink((way) => way !== null && linkKey(way.node, way.port) === props.id);
  return (
    <g className="road" data-kind={data?.kind} data-taken={taken} data-takes-drop={takesDrop}>
      <BaseEdge
        path={linkPath(from, { x: to.x, y: to.y - 2 }, lane, data?.across ?? 0.5)}
        interactionWidth={14}
      />
      <path className="arrow" d={`M${to.x} ${to.y}l-4 -7h8z`} />
    </g>
  );
});
