"""Calling the API's routes from inside a request that is already signed in."""

import json
from functools import partial
from typing import Any, Final

import msgspec

from stageflow.server.api import access, pipeline_routes, plan_routes, run_routes
from stageflow.server.api.dispatch import call_route
from stageflow.server.api.exchange import ApiCall
from stageflow.server.errors import Refusal

_ROUTES: Final = {
    route.name: route
    for route in (*plan_routes.routes, *pipeline_routes.routes, *run_routes.routes)
}


def may_call(call: ApiCall, name: str) -> bool:
    return call.caller.role in access.RULES[name].roles


async def ask(call: ApiCall, name: str, body: Any = None, /, **given: object) -> Any:
    """The answer of the route `name`, under its own rule. `given` are its parameters."""
    route = _ROUTES[name]
    texts = {key: str(value) for key, value in given.items() if value is not None}

    async def read_arguments() -> dict[str, Any]:
        arguments = {each.argument: each.convert(texts.get(each.name)) for each in route.parameters}
        if route.takes:
            arguments["body"] = convert(body, route.takes)
        return arguments

    in_path = {each.name: texts[each.name] for each in route.parameters if each.place == "path"}
    response = await call_route(call, route, in_path, read_arguments)
    return await parse(call, bytes(response.body))


async def parse(call: ApiCall, text: str | bytes) -> Any:
    return await call.compute(partial(json.loads, text), len(text))


def convert(arguments: Any, shape: type) -> Any:
    try:
        return msgspec.convert(arguments, shape)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the arguments: {str(error)[:500]}") from None
