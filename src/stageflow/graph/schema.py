"""The JSON Schema of a pipeline, narrowed to what a policy allows."""

import json
from sys import float_info
from typing import Any, Final

from stageflow.document import NODE_CLASSES, Document
from stageflow.document.agent import CHAT_STAGE, MAX_TOOLS, OUTPUTS
from stageflow.graph.catalog import Catalog
from stageflow.metering.meters import ENGINE_NAMES
from stageflow.policy import Limits, Policy
from stageflow.stages.registry import get_stage
from stageflow.stages.schemas import object_schema
from stageflow.stages.spec import LOCALES, spec_of
from stageflow.typesystem.json_schema import embedded, reachable
from stageflow.values import to_json

Schema = dict[str, Any]

_TYPE: Final = {"$ref": "#/$defs/Type"}
_TYPE_SCHEMA: Final = {
    "description": "any, null, string, int, float, number, bool, list<T>, map<T>, A | B, T? or a "
    'declared name; or a structure, as {"id": "string", "note?": "string"}. '
    'Written {"fields": {...}, "strict": true}, a structure forbids other keys.',
    "type": ["string", "object"],
}
_COMPUTED: Final = r"\.\$$"


def pipeline_schema(policy: Policy | None = None) -> Schema:
    """A JSON Schema (2020-12) with only the node types, stages and retries that `policy` allows."""
    from msgspec.json import schema_components

    policy = policy or Policy()
    catalog = Catalog(policy)
    kinds = [cls for kind, cls in NODE_CLASSES.items() if policy.allows_node_type(kind)]
    kinds = [cls for cls in kinds if cls.type != "stage" or catalog.names]
    kinds = [cls for cls in kinds if cls.type != "agent" or CHAT_STAGE in catalog.names]
    defs: Schema = to_json(schema_components([Document, *NODE_CLASSES.values()])[1])
    for definition in defs.values():
        _tidy(definition)
    defs["Type"] = to_json(_TYPE_SCHEMA)
    document = defs.pop("Document")
    fields = document["properties"]
    fields["nodes"]["items"] = _one_of([cls.__name__ for cls in kinds])
    fields["subpipelines"]["additionalProperties"] = {"$ref": "#"}
    for name in ("types", "variables"):
        fields[name]["additionalProperties"] = dict(_TYPE)
    _limit_retries(defs["Retrier"], policy.limits)
    _describe_sleep(defs["SleepNode"], policy.limits)
    _describe_agent(defs["AgentNode"], defs["Tool"], catalog)
    for name in ("TryNode", "AgentNode"):
        defs[name]["properties"]["budget"]["propertyNames"]["not"] = {"enum": sorted(ENGINE_NAMES)}
    _list_stages(defs["StageNode"], catalog, defs)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **document,
        "title": "StageFlow pipeline",
        # Only those that it refers to, so that none shows what the policy forbids.
        "$defs": {name: defs[name] for name in sorted(reachable(document, defs) & defs.keys())},
    }


def _tidy(definition: Schema) -> None:
    """Drop what tells a reader nothing: empty defaults, and bounds that only exclude infinity."""
    definition["description"] = " ".join(definition["description"].split())
    for field in definition["properties"].values():
        if "$ref" in field or field.get("default", True) in (None, {}, []):
            field.pop("default", None)
        for choice in field.get("anyOf", [field]):
            if choice.get("maximum") == float_info.max:
                del choice["maximum"]


def _one_of(names: list[str]) -> Schema | bool:
    return {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in names]} if names else False


def _limit_retries(definition: Schema, limits: Limits) -> None:
    retrier = definition["properties"]
    if limits.max_retries is not None:
        retrier["max_attempts"]["maximum"] = max(limits.max_retries, 1)
        if retrier["max_attempts"]["default"] > limits.max_retries:
            del retrier["max_attempts"]["default"]
            definition["required"].append("max_attempts")
    if limits.max_delay_seconds is not None:
        retrier["interval_seconds"]["description"] = (
            f"No pause may pass {limits.max_delay_seconds} seconds, backoff included."
        )


def _given(*keys: str) -> list[Schema]:
    return [{"required": [key], "properties": {key: {"not": {"type": "null"}}}} for key in keys]


def _describe_agent(node: Schema, tool: Schema, catalog: Catalog) -> None:
    policy, fields = catalog.policy, node["properties"]
    node["anyOf"] = _given("prompt", "prompt.$", "messages", "messages.$")
    fields["tools"]["items"] = {"anyOf": [{"enum": catalog.names}, {"$ref": "#/$defs/Tool"}]}
    fields["tools"]["maxItems"] = MAX_TOOLS
    fields["outputs"]["propertyNames"] = {"anyOf": [{"enum": [*OUTPUTS]}, {"pattern": _COMPUTED}]}
    if policy.models is not None:
        fields["model"] = {"enum": [*sorted(policy.models), None]}
    tool["properties"]["stage"] = {"enum": [*catalog.names, None]}
    tool["oneOf"] = _given("stage", "subpipeline")
    if not policy.allows_node_type("subpipeline"):
        del tool["properties"]["subpipeline"], tool["oneOf"][1]


def _describe_sleep(node: Schema, limits: Limits) -> None:
    node["oneOf"] = _given("for", "for.$", "until.$")
    if (most := limits.max_sleep_seconds) is not None:
        node["description"] += f" No sleep may pass {most} seconds."
        node["properties"]["for"]["maximum"] = most


def _list_stages(node: Schema, catalog: Catalog, defs: Schema) -> None:
    node["properties"]["stage"] = {"enum": catalog.names}
    node["allOf"] = [
        {"if": {"properties": {"stage": {"const": name}}}, "then": _stage(name, catalog, defs)}
        for name in catalog.names
    ]


def _stage(name: str, catalog: Catalog, defs: Schema) -> Schema:
    specs, takes = get_stage(name).get_specs(LOCALES[0]), spec_of(get_stage(name)).takes
    values = embedded(object_schema(takes), f"Stage{catalog.names.index(name)}_", defs)
    # Neither bucket has to hold a required argument, since the other may.
    constants: Schema = {"properties": _fields(specs["arguments"])}
    variables = to_json(constants)
    for argument, schema in constants["properties"].items():
        typed = values["properties"][argument]
        may_be_null = argument not in takes.required
        schema |= {"anyOf": [typed, {"type": "null"}]} if may_be_null else typed | schema
    others = values["additionalProperties"]
    constants |= {"patternProperties": {_COMPUTED: {}}, "additionalProperties": others}
    variables |= {"patternProperties": {_COMPUTED: {}}, "additionalProperties": others is not False}
    outputs: Schema = {"properties": _fields(specs["outputs"])}
    if catalog[name].outputs is not None:
        outputs |= {"patternProperties": {_COMPUTED: {}}, "additionalProperties": False}
    return {
        "description": specs["description"] or name,
        "properties": {
            "arguments": {"properties": {"const": constants, "vars": variables}},
            "outputs": outputs,
        },
    }


def _fields(fields: list[Schema]) -> Schema:
    return {f["name"]: {"description": _describe(f)} for f in fields if f["name"] != "*"}


def _describe(field: Schema) -> str:
    kind = f"{field['type']}, optional" if field["optional"] else field["type"]
    if "default" in field:
        kind += f", default {json.dumps(to_json(field['default']), ensure_ascii=False)}"
    return f"({kind}) {field['description'] or ''}".strip()
