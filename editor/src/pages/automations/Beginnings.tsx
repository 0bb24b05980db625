import { FilePlus, Workflow } from "lucide-react";
import { getExamples } from "../../api/routes";
import { useDocument } from "../../document/store";
import { useWords } from "../../i18n";
import { asText } from "../../json/json";
import { getIn } from "../../json/path";
import { open, openNew } from "../../library/commands";
import { go, linkTo } from "../../shell/address";
import { attempt } from "../../shell/notices";
import { show } from "../../shell/panels";
import { Fault } from "../../ui/Section";
import { useLoaded } from "../../ui/useLoaded";

/** The user may rather keep the unsaved graph that is open. */
async function begin(opening: () => Promise<unknown>) {
  const before = useDocument.getState().opened;
  await opening();
  if (useDocument.getState().opened === before) return;
  show({ side: "run" });
  go(linkTo("graph"));
}

/** What a new automation can start from: nothing, or one of the host's examples. */
export function Beginnings() {
  const t = useWords().automations;
  const { value, error } = useLoaded(getExamples);
  return (
    <>
      <div className="beginnings">
        <button type="button" className="sheet" onClick={() => attempt(begin(openNew))}>
          <FilePlus size={16} />
          <strong>{t.blank}</strong>
          <small>{t.blankHint}</small>
        </button>
        {value?.examples.map(({ name, pipeline }) => (
          <button
            key={name}
            type="button"
            className="sheet"
            onClick={() => attempt(begin(() => open(pipeline, { name })))}
          >
            <Workflow size={16} />
            <strong>{asText(getIn(pipeline, ["metadata", "title"])) || name}</strong>
            <small>{asText(getIn(pipeline, ["metadata", "description"]))}</small>
          </button>
        ))}
      </div>
      <Fault>{error}</Fault>
    </>
  );
}
