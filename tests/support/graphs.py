"""Shorthand for documents and plans. Each area adds the nodes that use its own stages."""

from stageflow import Limits, Policy
from stageflow.metering.meters import GAUGES


def node(id, type, next=None, **fields):
    """A keyword that Python reserves ends in `_`, as `except_` does."""
    fields = {name.rstrip("_"): value for name, value in fields.items()}
    return {"id": id, "type": type, **({"next": next} if next else {}), **fields}


def graph(*nodes, **fields):
    """A document that starts at its first node."""
    return {"entry": nodes[0]["id"], "nodes": list(nodes), **fields}


def plan(max_retries=None, max_delay_seconds=None, **meters):
    """A policy that allows everything, up to these counters and gauges."""
    gauges = {name: meters.pop(name) for name in GAUGES & set(meters)}
    return Policy(allow_cycles=True, limits=Limits(meters, gauges, max_retries, max_delay_seconds))
