"""The values that frames hold: frozen on the way in, sized on demand, copied on the way out.

A frozen container can be shared by any number of frames, and remembers its depth and its size.
That one idea gives isolation, constant-time passing and an incremental `frame_bytes`.
"""

from stageflow.values.encoding import is_textual, json_writer, to_json
from stageflow.values.frozen import (
    CONTAINERS,
    FROZEN,
    HELD,
    MAX_DEPTH,
    MISSING,
    SCALARS,
    FrozenDict,
    FrozenList,
    GrownList,
    Holder,
    ReadOnlyDict,
    assemble,
    collected,
    freeze,
    thaw,
    type_name,
)
from stageflow.values.joining import concat, grow
from stageflow.values.sizes import Pulse, Sizer, footprint, json_size

__all__ = [
    "CONTAINERS",
    "FROZEN",
    "HELD",
    "MAX_DEPTH",
    "MISSING",
    "SCALARS",
    "FrozenDict",
    "FrozenList",
    "GrownList",
    "Holder",
    "Pulse",
    "ReadOnlyDict",
    "Sizer",
    "assemble",
    "collected",
    "concat",
    "footprint",
    "freeze",
    "grow",
    "is_textual",
    "json_size",
    "json_writer",
    "thaw",
    "to_json",
    "type_name",
]
