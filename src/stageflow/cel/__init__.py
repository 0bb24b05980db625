"""The Common Expression Language, with a bound on the time and memory of each evaluation.

`lexer` and `parser` turn text into a `syntax` tree, `compiler` checks it and turns it into code,
and `functions` holds every operator and function beside the rule for what it costs.
"""

from stageflow.cel.cost import DEFAULT_LIMIT, NOW, Allowance
from stageflow.cel.datatypes import Type, UInt
from stageflow.cel.errors import CompileError, Mistake
from stageflow.cel.habits import counterpart
from stageflow.cel.program import Program, compile, function_names

__all__ = [
    "DEFAULT_LIMIT",
    "NOW",
    "Allowance",
    "CompileError",
    "Mistake",
    "Program",
    "Type",
    "UInt",
    "compile",
    "counterpart",
    "function_names",
]
