"""The guide to the format. It teaches only what the caller's plan allows."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from stageflow.document.agent import CHAT_STAGE
from stageflow.policy import Policy
from stageflow.stages.registry import get_stages


@cache
def sections() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "guide.toml").read_text("utf-8"))


def write_guide(policy: Policy, meta: Mapping[str, Any], models: Iterable[str]) -> str:
    """`meta` is the answer of `GET /api/meta`, and `models` are the names that the host has."""
    text = sections()
    kinds = list(meta["node_types"])
    if "agent" in kinds and not (CHAT_STAGE in get_stages() and policy.allows_stage(CHAT_STAGE)):
        kinds.remove("agent")
    nodes = [part for kind, part in text["nodes"].items() if kind in kinds]
    tips = [part for stage, part in text["stages"].items() if policy.allows_stage(stage)]
    terms = [f"- Node types: only {', '.join(kinds)}.", *_terms(policy, meta)]
    if names := ", ".join(name for name in models if not policy.model_refusal(name)):
        terms.append(f"- Names for `model`: {names}.")
    elif "agent" in kinds:
        terms.append("- No model has a name, so leave `model` out.")
    plan = "\n".join([f"## Your plan: {meta['plan']}", *terms])
    parts = [text["format"], *nodes, text["expressions"], *tips, plan]
    return "\n\n".join(part.strip() for part in parts)


def _terms(policy: Policy, meta: Mapping[str, Any]) -> Iterator[str]:
    limits = policy.limits.to_dict()
    if meta["cycles"]:
        yield "- A link may lead back to an earlier node."
    else:
        yield "- No link may lead back to an earlier node."
    yield f"- One run may spend: {_listed(limits['counters'])}. A step is one attempt at a node."
    ceilings = {name: n for name, n in limits.items() if name.startswith("max_") and n is not None}
    yield f"- Ceilings: {_listed(limits['gauges'] | ceilings)}."
    if meta["monthly"]:
        yield f"- A month may spend: {_listed(meta['monthly'])}."
    if prices := limits.get("prices"):
        yield f"- `cost` is money, in {meta['currency']}. A unit costs: {_listed(prices)}."
    yield "- A stage starts only if what it reserves fits. Otherwise the run stops, uncaught."


def _listed(amounts: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {amount}" for name, amount in amounts.items())
