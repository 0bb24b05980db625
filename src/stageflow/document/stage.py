"""The `stage` node."""

from collections.abc import Set
from typing import Any, ClassVar

from stageflow.document.base import (
    EXPRESSION,
    NO_ITEMS,
    NO_KEYS,
    BaseNode,
    Link,
    Name,
    Part,
    Path,
    Retrier,
    Uses,
    declare_computed,
    declare_outputs,
    declare_reads,
    pairs,
)


class Arguments(Part, frozen=True):
    """`const` maps an argument to a literal, and `vars` to a variable, which wins.

    In either, the key `name.$` holds a CEL expression over `vars`.
    """

    const: dict[Name, Any] = NO_KEYS
    vars: dict[Name, str] | list[Name] = NO_KEYS

    def bindings(self) -> tuple[dict[str, Any], dict[str, str], dict[str, str]]:
        """The arguments that take a constant, a variable and an expression. None is in two."""
        constants: dict[str, Any] = {}
        variables: dict[str, str] = {}
        expressions: dict[str, str] = {}
        for source, plain in ((self.const, constants), (pairs(self.vars), variables)):
            for key, value in source.items():
                name = key.removesuffix(EXPRESSION)
                constants.pop(name, None)
                variables.pop(name, None)
                expressions.pop(name, None)
                (plain if name == key else expressions)[name] = value
        return constants, variables, expressions

    def declare(self, uses: Uses, path: Path) -> None:
        constants, variables = self.const, self.vars
        for key, value in constants.items():
            if key.endswith(EXPRESSION):
                declare_computed(uses, constants, key, *path, "const")
            else:
                uses.passes_on(value, *path, "const", key)
        if isinstance(variables, dict):
            for key, name in variables.items():
                if key.endswith(EXPRESSION):
                    declare_computed(uses, variables, key, *path, "vars")
                else:
                    uses.reads(name, (*path, "vars", key))
        else:
            declare_reads(uses, variables, *path, "vars")


class StageNode(BaseNode, frozen=True, kw_only=True, tag="stage"):
    """Runs a stage, writes its `outputs` and removes the variables in `consume`.

    An output is `"field": "variable"`, or `"variable.$": "CEL over output and vars"`.
    """

    type: ClassVar[str] = "stage"

    stage: Name
    arguments: Arguments = Arguments()
    outputs: dict[Name, str] = NO_KEYS
    consume: list[Name] = NO_ITEMS
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def bindings(self) -> tuple[dict[str, Any], dict[str, str], dict[str, str]]:
        return self.arguments.bindings()

    def leaves_open(self, arguments: Set[str] | None) -> bool:
        """Whether an agent supplies any of `arguments`, or of all, when it runs the stage."""
        return False

    def written(self) -> list[str]:
        """The variables that its outputs go to."""
        outputs = self.outputs.items()
        return [k.removesuffix(EXPRESSION) if k.endswith(EXPRESSION) else v for k, v in outputs]

    def declare(self, uses: Uses) -> None:
        self.arguments.declare(uses, ("arguments",))
        if self.consume:
            declare_reads(uses, self.consume, "consume")
        declare_outputs(uses, self.outputs)
