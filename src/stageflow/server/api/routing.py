"""Declaring routes, and finding the one for a request.

A handler's signature says what it takes. That is read once, here, so a request pays for no
reflection: `call`, `body`, the names in its path, and query parameters and headers, whose types
msgspec checks.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin
from urllib.parse import unquote

import msgspec
from starlette.responses import Response
from starlette.types import Scope

from stageflow.server.errors import Refusal

Handler = Callable[..., Awaitable[Response]]
H = TypeVar("H", bound=Handler)


class Header(NamedTuple):
    """Marks a parameter as a header, named as it is with `-` for `_`."""


class Query(NamedTuple):
    """Gives a query parameter a name that Python does not allow."""

    name: str


@dataclass(frozen=True)
class RouteParameter:
    argument: str
    name: str
    place: Literal["path", "query", "header"]
    kind: Any
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def convert(self, text: str | None) -> Any:
        if text is None:
            if self.is_required:
                raise Refusal(400, f"{self.name}: this {self.place} parameter is needed")
            return self.default
        if self.kind is str and self.place == "path":
            return text
        # A database refuses NUL, and Python's `$` would let a newline pass.
        if "\0" in text or "\n" in text:
            raise Refusal(400, f"{self.name}: it holds a control character")
        try:
            return msgspec.convert(text, self.kind, strict=False)
        except msgspec.ValidationError as error:
            raise Refusal(400, f"{self.name}: {str(error)[:300]}") from None


@dataclass(frozen=True, eq=False)
class Route:
    method: str
    path: str
    handler: Handler
    parameters: tuple[RouteParameter, ...]
    takes: type | None
    """The shape of the request's body."""
    returns: type | None
    statuses: tuple[int, ...]
    media_type: str

    @property
    def name(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def is_stream(self) -> bool:
        return self.media_type == "text/event-stream"


class Routes(list[Route]):
    """Routes that share a prefix. Each needs a line in `access.RULES`, or nobody may call it."""

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix

    def add(
        self,
        method: str,
        path: str,
        returns: type | None = None,
        statuses: tuple[int, ...] = (200,),
        media_type: str = "application/json",
    ) -> Callable[[H], H]:
        def declare(handler: H) -> H:
            _, *declared = inspect.signature(handler, eval_str=True).parameters.values()
            takes = next((each.annotation for each in declared if each.name == "body"), None)
            parameters = tuple(_parameter(each, path) for each in declared if each.name != "body")
            whole = self._prefix + path
            self.append(
                Route(method, whole, handler, parameters, takes, returns, statuses, media_type)
            )
            return handler

        return declare

    def get(
        self, path: str, returns: type | None = None, statuses: tuple[int, ...] = (200,)
    ) -> Callable[[H], H]:
        return self.add("GET", path, returns, statuses)

    def post(
        self, path: str, returns: type | None = None, statuses: tuple[int, ...] = (200,)
    ) -> Callable[[H], H]:
        return self.add("POST", path, returns, statuses)

    def put(
        self, path: str, returns: type | None = None, statuses: tuple[int, ...] = (200,)
    ) -> Callable[[H], H]:
        return self.add("PUT", path, returns, statuses)

    def delete(
        self, path: str, returns: type | None = None, statuses: tuple[int, ...] = (204,)
    ) -> Callable[[H], H]:
        return self.add("DELETE", path, returns, statuses)

    def stream(self, path: str, statuses: tuple[int, ...] = (200, 204)) -> Callable[[H], H]:
        """A route that answers with server-sent events."""
        return self.add("GET", path, None, statuses, "text/event-stream")


def _parameter(declared: inspect.Parameter, path: str) -> RouteParameter:
    argument, kind = declared.name, declared.annotation
    place: Literal["path", "query", "header"] = "path" if f"{{{argument}}}" in path else "query"
    name = argument
    if get_origin(kind) is Annotated:
        inner, *marks = get_args(kind)
        for mark in marks:
            if isinstance(mark, Header):
                place, name = "header", argument.replace("_", "-")
            elif isinstance(mark, Query):
                name = mark.name
        constraints = [mark for mark in marks if isinstance(mark, msgspec.Meta)]
        kind = Annotated[_given(inner), *constraints] if constraints else inner
    return RouteParameter(argument, name, place, _given(kind), declared.default)


def _given(kind: Any) -> Any:
    """`kind` without `None`, which only ever stands for a parameter that is left out."""
    if get_origin(kind) in (Union, UnionType):
        (kind,) = (each for each in get_args(kind) if each is not NoneType)
    return kind


class Router:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._fixed: dict[str, dict[str, Route]] = {}
        self._templates: dict[tuple[str, ...], dict[str, Route]] = {}
        for route in routes:
            if "{" in route.path:
                self._templates.setdefault(tuple(route.path.split("/")), {})[route.method] = route
            else:
                self._fixed.setdefault(route.path, {})[route.method] = route

    def find(self, scope: Scope) -> tuple[Route, Mapping[str, str]] | None:
        """The route and the values in its path. `None` if no route has this path."""
        path = own_path(scope)
        methods, values = self._fixed.get(path), dict[str, str]()
        if methods is None:
            methods, values = self._match(_segments(scope, path))
        if methods is None:
            return None
        if scope["method"] not in methods:
            raise Refusal(405, "method not allowed", headers={"Allow": ", ".join(methods)})
        return methods[scope["method"]], values

    def _match(self, segments: list[str]) -> tuple[dict[str, Route] | None, dict[str, str]]:
        for template, methods in self._templates.items():
            if len(template) == len(segments):
                values = {}
                for expected, found in zip(template, segments, strict=True):
                    if expected.startswith("{") and found:
                        values[expected[1:-1]] = found
                    elif expected != found:
                        break
                else:
                    return methods, values
        return None, {}


def own_path(scope: Scope) -> str:
    """The path below where the app is mounted."""
    path: str = scope["path"]
    root = scope.get("root_path", "").rstrip("/")
    return path[len(root) :] if root and path.startswith(f"{root}/") else path


def _segments(scope: Scope, path: str) -> list[str]:
    """A tenant's id may hold a slash, which only the raw path tells from a separator."""
    raw: bytes = scope.get("raw_path") or b""
    if b"%2f" not in raw.lower():
        return path.split("/")
    mounted_under = scope["path"].count("/") - path.count("/")
    return ["", *map(unquote, raw.decode("latin-1").split("/")[mounted_under + 1 :])]
