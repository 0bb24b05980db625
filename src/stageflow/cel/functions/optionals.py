"""Making and opening optional values. Those that evaluate lazily are in `control`."""

from typing import Any

from stageflow.cel.cost import Evaluation
from stageflow.cel.datatypes import KINDS, NONE, Duration, Optional, native
from stageflow.cel.errors import ErrorValue
from stageflow.cel.functions.table import FLAT, METERED, define, overload
from stageflow.values import MISSING

define("optional.of(any)", 4, Optional)
define("optional.none()", FLAT, lambda: NONE)
define("<optional_type>.hasValue()", FLAT, lambda optional: optional.value is not MISSING)


@overload("optional.ofNonZeroValue(any)", METERED)
def _of_non_zero(run: Evaluation, value: Any) -> Optional:
    run.charge(6)
    plain = native(run, value)
    if type(plain) is Duration:
        plain = plain.nanos
    return NONE if type(plain) in KINDS and not plain else Optional(value)


@overload("<optional_type>.value()", FLAT)
def _value(optional: Optional) -> Any:
    if optional.value is MISSING:
        raise ErrorValue("the optional has no value")
    return optional.value
