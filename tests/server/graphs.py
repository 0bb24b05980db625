"""Small builders for the graphs that the server's tests run."""


def chain(*nodes, artifacts=()):
    """An entry, these nodes in a row as `n1`, `n2` and so on, and a terminal."""
    middle = [{"id": f"n{place}", **node} for place, node in enumerate(nodes, 1)]
    end = {"id": "end", "type": "terminal", "result": {"ok": True}, "artifacts": list(artifacts)}
    road = [{"id": "start", "type": "entry"}, *middle]
    for node, following in zip(road, [*middle, end], strict=True):
        node["next"] = following["id"]
    return {"nodes": [*road, end]}


def stage(name, outputs=None, **constants):
    return {
        "type": "stage",
        "stage": name,
        "arguments": {"const": constants},
        "outputs": outputs or {},
    }


def spend(**arguments):
    return stage("Spend", **arguments)


def put(name, expression):
    return stage("SetValueStage", {"value": name}, **{"value.$": expression})


def wait(**fields):
    return {"type": "wait", "input": "approval", "outputs": {"ok": "approved"}, **fields}


def each(items, body, **fields):
    """A graph that runs the node `body` for each item, all at once."""
    graph = chain({"type": "map", "items": items, "body": "body", "mode": "parallel", **fields})
    graph["nodes"].append({"id": "body", **body})
    return graph


def loop(turns):
    """A graph that counts to `turns` and never waits for anything."""
    return {
        "nodes": [
            {"id": "start", "type": "entry", "variables": {"n": 0}, "next": "count"},
            {"id": "count", **put("n", "vars.n + 1"), "next": "more"},
            {"id": "more", "type": "condition", "condition": f"vars.n < {turns}", "then": "count"},
        ]
    }


def new_texts(count):
    """A graph of free stages, each of which makes a new text of a million characters."""
    graph = each(str([*range(count)]), put("b", "vars.text + string(vars.item)"), mode="sequential")
    graph["nodes"][0]["next"] = "text"
    text = stage("TemplateStage", {"value": "text"}, template="{x:>1000000}", x="")
    graph["nodes"].append({"id": "text", **text, "next": "n1"})
    return graph
