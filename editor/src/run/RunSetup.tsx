import { X } from "lucide-react";
import { graphAt, type Graph } from "../document/graph";
import { documentOf, useDocument } from "../document/store";
import { inputNames, plainName } from "../document/variables";
import { Adder, LiteralInput } from "../fields/inputs";
import { showLiteral } from "../fields/literal";
import { useWords } from "../i18n";
import { asText, entries, keys, type Json, type JsonObject } from "../json/json";
import { getIn, setIn } from "../json/path";
import { useMay } from "../shell/session";
import { useGiven } from "../triggers/given";
import { IconButton } from "../ui/Button";
import { Section } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { setDelay } from "./commands";
import { useRun } from "./store";

/** What the next run starts with. */
export function RunSetup() {
  const t = useWords().run;
  const graph = useDocument((state) => graphAt(documentOf(state), []));
  const vars = useRun((run) => run.vars);
  const given = keys(useGiven());
  const delay = useRun((run) => run.delay);
  const [mayRun, mayEdit] = [useMay("run"), useMay("edit")];
  const paces = [0, 0.25, 1].map((value) => ({
    value,
    title: value ? t.secondsPerNode(value) : t.fullSpeed,
  }));
  if (!mayRun) return null;
  return (
    <>
      <Section title={t.startingVariables}>
        <StartingVariables
          graph={graph}
          given={given}
          vars={vars}
          onChange={(vars) => useRun.setState({ vars })}
        />
      </Section>
      {mayEdit && (
        <Section title={t.pace}>
          <Segments label={t.pace} options={paces} value={delay} onChange={setDelay} />
        </Section>
      )}
    </>
  );
}

interface Props {
  /** Has a row offered for each of its inputs. An empty box leaves the default in force. */
  graph?: Graph;
  /** What its triggers would give, which a run by hand lacks. */
  given?: string[];
  vars: JsonObject;
  onChange: (vars: JsonObject) => void;
}

export function StartingVariables({ graph, given = [], vars, onChange }: Props) {
  const t = useWords();
  const entry = graph?.nodes.find((node) => node.type === "entry");
  const defaults = new Map(entries(entry?.json.variables).map(([k, v]) => [plainName(k), v]));
  const offered = new Set([...defaults.keys(), ...(graph ? inputNames(graph) : []), ...given]);
  const names = [...new Set([...offered, ...keys(vars)])];
  const typeOf = (name: string) => asText(getIn(graph?.json, ["variables", name]));
  const setVariable = (name: string, value: Json | undefined) =>
    onChange(setIn(vars, [name], value));
  return (
    <>
      {names.map((name) => (
        <div key={name} className="variable">
          <span className="mono">{name}</span>
          <LiteralInput
            label={t.run.startingValue(name)}
            type={typeOf(name)}
            placeholder={showLiteral(defaults.get(name)) || typeOf(name)}
            value={getIn(vars, [name])}
            empty={offered.has(name) ? undefined : ""}
            onChange={(value) => setVariable(name, value)}
          />
          {!offered.has(name) && (
            <IconButton icon={X} label={t.remove} onClick={() => setVariable(name, undefined)} />
          )}
        </div>
      ))}
      <Adder
        label={t.inspector.addVariable}
        isTaken={(name) => names.includes(name)}
        onAdd={(name) => setVariable(name, "")}
      />
    </>
  );
}
