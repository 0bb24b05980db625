"""The ceilings that hold with or without a policy."""

from typing import Final

from stageflow.phrases import Phrase

MAX_NODES: Final = 50_000
"""Nodes in a document, its subpipelines included."""

MAX_NESTING: Final = 100
"""Blocks and subpipelines open at once."""

TOO_DEEP: Final = Phrase("too_deep", limit=MAX_NESTING)
"""What validation and a run both say of it."""


MAX_TRIAL_STEPS: Final = 500
"""How far values are held to their types ahead of a run, in steps of about a millisecond.

Such a trial cannot yield. What it does not reach, the run checks under its deadline.
"""

MAX_TYPE_PARTS: Final = 200_000
"""In all of a document's declared types. Reading that many takes about a second."""

MAX_EXPLAINED: Final = 300_000
"""Values that are looked at to explain a wrong shape. Past them, only its first fault is told."""

MAX_PROBLEMS: Final = 100

MAX_REGION_WORK: Final = 2_000_000
"""Links followed to find the bodies of a document's blocks. Ordinary graphs need a few a node."""
