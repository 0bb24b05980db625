import type { NodeProps } from "@xyflow/react";
import { memo } from "react";
import { useWords } from "../i18n";
import type { RegionNode } from "./elements";

export const Region = memo(function Region({ data: { block } }: NodeProps<RegionNode>) {
  const t = useWords();
  const { type } = block;
  return (
    <div className="region" data-type={type}>
      <span>{t.regions[type === "map" || type === "try" ? type : "parallel"]}</span>
    </div>
  );
});
