"""Inputs that look like a tenant's, of any size, and that no other benchmark uses."""

from itertools import count

from stageflow import Limits, Policy

COUNTERS = {"seconds": 600, "steps": 10**7, "iterations": 10**7}
PLAN = Policy(limits=Limits(counters=COUNTERS, gauges={"concurrency": 8, "frame_bytes": 10**7}))
PLAN_TOML = f"""
[plans.orders]
limits.counters = {{ {", ".join(f"{meter} = {limit}" for meter, limit in COUNTERS.items())} }}
limits.gauges = {{ concurrency = 8, frame_bytes = 10_000_000 }}
"""
NODES = (20, 200, 2000)
LINES = (30, 300, 3000)
PAID = (4, 40, 400)
"""Stages that reserve and charge, each of which a store must commit."""
_serials = count()


def order(lines: int = 3) -> dict:
    """The starting frame."""
    rows = [{"sku": f"A-{n}", "cents": 100 + n, "note": "left at the door"} for n in range(lines)]
    return {"order": {"customer": "Ada", "country": "NL", "lines": rows}, "total": 0}


def fields(size: int) -> dict:
    """The same, with that many more variables."""
    return {**order(), **{f"field{n}": f"value {n}" for n in range(size)}}


def pricing(nodes: int, *last: dict) -> dict:
    """About that many nodes, in rules that each leave two variables, then the nodes `last`.

    No two graphs share an expression, so that no cache flatters the small ones.
    """
    rules = [node for n in range(nodes // 5) for node in _rule(n, f"rule{n + 1}")]
    tail = [*last, {"id": "end", "type": "terminal", "artifacts": ["total"]}]
    rules[-1]["next"] = tail[0]["id"]
    return {"entry": "rule0", "nodes": rules + tail}


def support(nodes: int) -> dict:
    """Another kind of graph of about that size, with macros, indexes, a `try` and a `switch`."""
    rules = [node for n in range(nodes // 5) for node in _ticket(n, f"guard{n + 1}")]
    return {"entry": "guard0", "nodes": [*rules, {"id": f"guard{nodes // 5}", "type": "terminal"}]}


def approval(nodes: int) -> dict:
    return pricing(nodes, {"id": "approve", "type": "wait", "input": "approval", "next": "end"})


def _rule(n: int, then: str) -> list[dict]:
    serial = next(_serials)
    applies = f"vars.order.country in ['NL', 'DE'] && vars.total >= -{serial}"
    lines = {"items": "vars.order.lines", "body": f"tax{n}", "collect": {"tax": f"taxes{n}"}}
    branches = {"then": f"lines{n}", "else": f"label{n}"}
    return [
        {"id": f"rule{n}", "type": "condition", "condition": applies, **branches},
        {"id": f"lines{n}", "type": "map", **lines, "next": f"sum{n}"},
        _put(f"tax{n}", "tax", f"vars.item.cents * {serial} % 100", None),
        _put(f"sum{n}", "total", f"vars.total + size(vars.taxes{n}) * {serial}", f"label{n}"),
        _put(f"label{n}", f"label{n}", f"vars.order.customer + ' #{serial}'", then),
    ]


def _ticket(n: int, then: str) -> list[dict]:
    name = f"found{next(_serials)}"
    late = f"vars.order.lines.filter(line, line.note.contains('door') && line.sku != '{name}')"
    cases = [
        {"when": f"size(vars.{name}) > 10 || has(vars.order.coupon)", "next": then},
        {"when": f"vars.{name}[0].sku.startsWith('A-')", "next": f"reply{n}"},
    ]
    letter = {"const": {"template": "Dear {who}", "who.$": f"vars.?{name}x.orValue('customer')"}}
    reply = {"type": "stage", "stage": "TemplateStage", "arguments": letter, "next": then}
    caught = [{"error_equals": ["ExpressionError"], "next": f"none{n}"}]
    return [
        {
            "id": f"guard{n}",
            "type": "try",
            "body": f"find{n}",
            "except": caught,
            "next": f"sort{n}",
        },
        _put(f"find{n}", name, late, None),
        _put(f"none{n}", name, "[]", None),
        {"id": f"sort{n}", "type": "switch", "cases": cases, "default": then},
        {"id": f"reply{n}", **reply},
    ]


def _put(node_id: str, name: str, expression: str, then: str | None) -> dict:
    stage = {"stage": "SetValueStage", "arguments": {"const": {"value.$": expression}}}
    return {"id": node_id, "type": "stage", **stage, "outputs": {"value": name}, "next": then}
