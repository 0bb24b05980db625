import { SlidersHorizontal, X } from "lucide-react";
import { useState } from "react";
import type { StageField } from "../api/types";
import { subpipelinesInReach } from "../document/graph";
import { documentOf, setValue, useDocument, useValue } from "../document/store";
import * as field from "../fields/fields";
import { SchemaInput } from "../fields/SchemaInput";
import { prose, useWords } from "../i18n";
import { asList, asText, isObject, type JsonObject } from "../json/json";
import { setIn, type Path } from "../json/path";
import { usePlan } from "../plan/store";
import { Button, IconButton } from "../ui/Button";
import { Fold, Hint, Section } from "../ui/Section";
import { Arguments } from "./Arguments";
import { AssignedField, NodeText } from "./BindingField";
import { boundNames } from "./bindings";
import { Outputs } from "./Outputs";
import type { FormProps } from "./stepForms";

const LIMITS = {
  max_turns: { type: "integer", minimum: 1, maximum: 1000, default: 8 },
  max_tokens: { type: "integer", minimum: 1 },
};

export function AgentForm({ node, at }: FormProps) {
  const t = useWords().agent;
  const models = usePlan((plan) => plan.shown?.models);
  const held = field.useIsHeld(at("schema"));
  const holder = at("").slice(0, -1);
  const outputs = (["text", "messages", "data"] as const)
    .filter((name) => name !== "data" || node.json.schema != null)
    .map((name): StageField => ({
      name,
      description: t.outputs[name],
      type: "any",
      optional: false,
      schema: {},
    }));
  const has = (key: string) => key in node.json || `${key}.$` in node.json;
  return (
    <>
      <Section title={t.task}>
        <NodeText label={t.system} path={at("system")} placeholder={t.systemExample} />
        <NodeText label={t.prompt} path={at("prompt")} placeholder={t.promptExample} />
        {(has("model") || Boolean(models?.length)) && (
          <AssignedField
            holder={holder}
            name="model"
            label={t.model}
            title={<small className="caption">{t.model}</small>}
            schema={{ type: "string", enum: models ?? [] }}
          />
        )}
      </Section>
      <Section title={t.tools}>
        <Tools path={at("tools")} />
      </Section>
      <Section title={t.answer}>
        <Outputs path={at("outputs")} spec={outputs} />
      </Section>
      <Section title={t.limits}>
        <div className="columns top">
          {(["max_turns", "max_tokens"] as const).map((key) => (
            <field.Labelled key={key} label={t[key]}>
              <SchemaInput
                label={t[key]}
                schema={LIMITS[key]}
                value={node.json[key]}
                onChange={(value) => setValue(at(key), value)}
              />
            </field.Labelled>
          ))}
        </div>
      </Section>
      <Fold title={t.messages} filled={has("messages")}>
        <AssignedField
          holder={holder}
          name="messages"
          label={t.messages}
          title={<small className="caption">{t.messagesHint}</small>}
          schema={{ type: "array" }}
          usual="expression"
        />
      </Fold>
      <Fold title={t.schema} filled={held || node.json.schema != null}>
        <field.ObjectField label={t.schema} path={at("schema")} />
        <Hint>{t.schemaHint}</Hint>
      </Fold>
    </>
  );
}

function Tools({ path }: { path: Path }) {
  const t = useWords();
  const tools = asList(useValue(path));
  const stages = usePlan((plan) => plan.stages);
  const document = useDocument(documentOf);
  const scope = useDocument((state) => state.scope);
  const groups = [
    { title: t.palette.stages, kind: "stage", names: [...stages.keys()].sort() },
    {
      title: t.inspector.subpipelines,
      kind: "subpipeline",
      names: [...subpipelinesInReach(document, scope).keys()],
    },
  ];
  function add(choice: string) {
    const [kind, name] = [
      choice.slice(0, choice.indexOf(" ")),
      choice.slice(choice.indexOf(" ") + 1),
    ];
    field.replace(path, [...tools, kind === "stage" ? name : { subpipeline: name }]);
  }
  return (
    <>
      {tools.map((_, i) => (
        <Tool key={i} path={[...path, i]} />
      ))}
      <select aria-label={t.agent.addTool} value="" onChange={({ target }) => add(target.value)}>
        <option value="">{t.agent.addTool}</option>
        {groups.map(({ title, kind, names }) => (
          <optgroup key={kind} label={title} hidden={!names.length}>
            {names.map((name) => (
              <option key={name} value={`${kind} ${name}`}>
                {name}
              </option>
            ))}
          </optgroup>
        ))}
      </select>
    </>
  );
}

function Tool({ path }: { path: Path }) {
  const t = useWords();
  const written = useValue(path);
  // A stage's name alone is short for a tool with nothing else set.
  const tool: JsonObject = isObject(written) ? written : { stage: written };
  const stage = usePlan((plan) => plan.stages.get(asText(tool.stage)));
  const name = asText(tool.name ?? tool.stage ?? tool.subpipeline);
  const [opened, setOpened] = useState(false);
  const isOpen =
    isObject(written) && (opened || boundNames(tool).length > 0 || "description" in tool);
  return (
    <div className="group" role="group" aria-label={name}>
      <header>
        <span className="mono">{name}</span>
        <IconButton icon={X} label={t.remove} onClick={() => field.replace(path, undefined)} />
      </header>
      <Hint>{prose(stage?.description ?? null, t)}</Hint>
      <field.Control path={path}>
        <label className="check">
          <input
            type="checkbox"
            role="switch"
            checked={tool.approval === true}
            onChange={({ target }) =>
              field.replace(path, setIn(tool, ["approval"], target.checked || undefined))
            }
          />
          {t.agent.approval}
        </label>
      </field.Control>
      {isOpen ? (
        <div className="stack" onFocus={() => setOpened(true)}>
          <field.Labelled label={t.agent.description}>
            <field.LiteralField
              label={t.agent.description}
              path={[...path, "description"]}
              type="string"
            />
          </field.Labelled>
          <Arguments path={path} stage={stage} otherwise={t.agent.modelChooses} />
        </div>
      ) : (
        <Button
          look="quiet"
          icon={SlidersHorizontal}
          onClick={() => {
            field.replace(path, tool);
            setOpened(true);
          }}
        >
          {t.agent.adjust}
        </Button>
      )}
    </div>
  );
}
