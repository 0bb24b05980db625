"""The `stageflow` command."""

from stageflow.cli.app import main

__all__ = ["main"]
