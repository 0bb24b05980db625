"""The guide to the format. It teaches only what the caller's plan allows."""

import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from stageflow.policy import Policy


@cache
def sections() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "guide.toml").read_text("utf-8"))


def write_guide(policy: Policy, meta: Mapping[str, Any]) -> str:
    """`meta` is the answer of `GET /api/meta`."""
    text = sections()
    nodes = [part for kind, part in text["nodes"].items() if kind in meta["node_types"]]
    tips = [part for stage, part in text["stages"].items() if policy.allows_stage(stage)]
    plan = "\n".join([f"## Your plan: {meta['plan']}", *_terms(policy, meta)])
    parts = [text["format"], *nodes, text["expressions"], *tips, plan]
    return "\n\n".join(part.strip() for part in parts)


def _terms(policy: Policy, meta: Mapping[str, Any]) -> Iterator[str]:
    limits = policy.limits.to_dict()
    yield f"- Node types: only {', '.join(meta['node_types'])}."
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
        yield f"- The meter `cost` is money. One unit of a meter costs: {_listed(prices)}."
    if policy.models:
        yield f"- Names for `model`: {', '.join(sorted(policy.models))}."
    yield "- A stage starts only if what it reserves fits. Otherwise the run stops, uncaught."


def _listed(amounts: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {amount}" for name, amount in amounts.items())
