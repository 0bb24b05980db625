import { X } from "lucide-react";
import { graphAt } from "../document/graph";
import { documentOf, useDocument } from "../document/store";
import { inputNames, plainName } from "../document/variables";
import { Adder, LiteralInput } from "../fields/inputs";
import { showLiteral } from "../fields/literal";
import { useWords } from "../i18n";
import { asText, entries, keys, type Json } from "../json/json";
import { getIn, setIn } from "../json/path";
import { IconButton } from "../ui/Button";
import { Section } from "../ui/Section";
import { Segments } from "../ui/Segments";
import { setDelay } from "./commands";
import { useRun } from "./store";

const setVariable = (name: string, value: Json | undefined) =>
  useRun.setState(({ vars }) => ({ vars: setIn(vars, [name], value) }));

/** What the next run starts with. An empty box leaves the entry node's default in force. */
export function RunSetup() {
  const t = useWords();
  const graph = useDocument((state) => graphAt(documentOf(state), []));
  const vars = useRun((run) => run.vars);
  const delay = useRun((run) => run.delay);
  const entry = graph.nodes.find((node) => node.type === "entry");
  const defaults = new Map(entries(entry?.json.variables).map(([k, v]) => [plainName(k), v]));
  const offered = new Set([...defaults.keys(), ...inputNames(graph)]);
  const names = [...new Set([...offered, ...keys(vars)])];
  const typeOf = (name: string) => asText(getIn(graph.json, ["variables", name]));
  const paces = [0, 0.25, 1].map((value) => ({
    value,
    title: value ? t.run.secondsPerNode(value) : t.run.fullSpeed,
  }));
  return (
    <>
      <Section title={t.run.startingVariables}>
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
          onAdd={(name) => setVariable(name, null)}
        />
      </Section>
      <Section title={t.run.pace}>
        <Segments label={t.run.pace} options={paces} value={delay} onChange={setDelay} />
      </Section>
    </>
  );
}
