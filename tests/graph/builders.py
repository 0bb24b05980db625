"""Stages and shorthand for the graph tests."""

from stageflow import BaseStage, Pipeline, check, register_stage


@register_stage("GraphAny")
class Anything(BaseStage):
    """Declares nothing, so it takes any argument and gives any output."""

    async def run(self):
        self.set_outputs(self.arguments)


@register_stage("GraphCount")
class Count(Anything):
    """
    arguments:
      text: string
      start: {type: int, default: 0}
      hint: {type: "Sequence[Any] | int | str", optional: true}
    outputs:
      total: int
    """


@register_stage("GraphPaid")
class Paid(Anything):
    """
    arguments:
      size: {type: int, default: 100}
      note: {type: string, optional: true}
    reserve:
      calls: 1
      tokens: args.size * 2
    """


@register_stage("GraphOptional")
class Skipable(Paid):
    skipable = True


def stage(node_id, then=None, name="GraphAny", **more):
    return {"id": node_id, "type": "stage", "stage": name, "next": then, **more}


def paid(node_id, then=None, size=None, **more):
    const = {} if size is None else {"size": size}
    return stage(node_id, then, "GraphPaid", **{"arguments": {"const": const}, **more})


def entry(then=None, node_id="start", **variables):
    """A keyword that ends in `_` is an expression."""
    variables = {k[:-1] + ".$" if k.endswith("_") else k: v for k, v in variables.items()}
    return {"id": node_id, "type": "entry", "variables": variables, "next": then}


def fork(node_id, then, otherwise=None, condition="true"):
    links = {"then": then, "else": otherwise}
    return {"id": node_id, "type": "condition", "condition": condition, **links}


def each(node_id, body, then=None, items="vars.xs", **more):
    return {"id": node_id, "type": "map", "items": items, "body": body, "next": then, **more}


def fan(node_id, branches, then=None, **more):
    return {"id": node_id, "type": "parallel", "branches": branches, "next": then, **more}


def guard(node_id, body, handler, then=None, **more):
    handlers = {"except": [{"error_equals": ["*"], "next": handler}]}
    return {"id": node_id, "type": "try", "body": body, "next": then, **handlers, **more}


def call(node_id, child, then=None, **more):
    return {"id": node_id, "type": "subpipeline", "subpipeline_id": child, "next": then, **more}


def wait(node_id, then=None, **more):
    return {"id": node_id, "type": "wait", "input": "reply", "next": then, **more}


def end(node_id="end", **more):
    return {"id": node_id, "type": "terminal", **more}


def road(prefix, length, then=None):
    """Stages `prefix0`, `prefix1`... in a row."""
    ids = [f"{prefix}{i}" for i in range(length)]
    return [stage(here, there) for here, there in zip(ids, [*ids[1:], then], strict=True)]


def retry(attempts, errors=("*",), **more):
    return {"error_equals": list(errors), "max_attempts": attempts, **more}


def errors(document, policy=None):
    return Pipeline.from_dict(document).collect_errors(policy)


def found(document, policy=None, severity="error"):
    """The code, pointer and message of each problem."""
    problems = check(document, policy)
    return [(p.code, p.pointer, p.message) for p in problems if p.severity == severity]
