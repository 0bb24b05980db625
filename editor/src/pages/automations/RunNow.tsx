import { Play } from "lucide-react";
import { useState } from "react";
import { getPipeline } from "../../api/routes";
import type { Automation } from "../../api/types";
import { graphAt, type Graph } from "../../document/graph";
import { inputNames } from "../../document/variables";
import { useWords } from "../../i18n";
import type { JsonObject } from "../../json/json";
import { launch } from "../../run/commands";
import { StartingVariables } from "../../run/RunSetup";
import { go, linkTo } from "../../shell/address";
import { Action, Form } from "../../ui/Action";
import { Dialog } from "../../ui/Dialog";

/** Asks first for what only the caller can give, or the run would pay its way to a failure. */
export function RunNow({ name, version }: Pick<Automation, "name" | "version">) {
  const t = useWords().run;
  const [asking, setAsking] = useState<Graph>();
  const [vars, setVars] = useState<JsonObject>({});
  const start = async () => go(linkTo("runs", (await launch({ name, version, vars })).id));
  async function begin() {
    const graph = graphAt((await getPipeline(name, version)).pipeline, []);
    if (inputNames(graph).length) setAsking(graph);
    else await start();
  }
  return (
    <>
      <Action icon={Play} act={begin}>
        {t.run}
      </Action>
      {asking && (
        <Dialog title={name} onClose={() => setAsking(undefined)}>
          <Form label={t.startingVariables} action={t.run} onSubmit={start}>
            <h3>{t.startingVariables}</h3>
            <StartingVariables graph={asking} vars={vars} onChange={setVars} />
          </Form>
        </Dialog>
      )}
    </>
  );
}
