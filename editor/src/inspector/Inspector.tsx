import { placeOf } from "../document/graph";
import { selectedNode, useDocument } from "../document/store";
import { VariableSuggestions } from "../fields/suggestions";
import { GraphInspector } from "./GraphInspector";
import { NodeInspector } from "./NodeInspector";

export function Inspector() {
  const node = useDocument(selectedNode);
  // By position and not by id, so that renaming a node keeps the focus in its form.
  const subject = useDocument(({ scope, opened }) =>
    placeOf(scope, `${opened}:${node?.index ?? ""}`),
  );
  return (
    <div className="inspector" data-document>
      <VariableSuggestions />
      {node ? <NodeInspector key={subject} node={node} /> : <GraphInspector key={subject} />}
    </div>
  );
}
