"""The stages that every host has. Importing this package registers them."""

from stageflow.builtins import dicts, formats, lists, logic, strings, variables

__all__ = ["dicts", "formats", "lists", "logic", "strings", "variables"]
