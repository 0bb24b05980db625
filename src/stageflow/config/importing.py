"""Importing a host's stages, with errors that point into the host's own code."""

import sys
import traceback
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from stageflow.config.errors import ConfigError


def import_stages(source: str, root: Path) -> None:
    """Import a `.py` file or a module, which may import what lies beside it or in `root`."""
    file = (root / source).resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise ConfigError(f"cannot load stages from {source}: no such file in {root}")
    folder = str(file.parent if file else root)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a host's queue.py hides nothing of Python's
    try:
        _import_file(file) if file else import_module(source)
    except (Exception, SystemExit) as error:  # an exit with 0 would pass for the command's own
        cause = f"{type(error).__name__}: {error}{_place(error, folder)}"
        raise ConfigError(f"cannot load stages from {source}: {cause}") from error


def _import_file(file: Path) -> None:
    # A second import would register every stage again, which is an error.
    if any(getattr(module, "__file__", None) == str(file) for module in [*sys.modules.values()]):
        return
    name = file.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    spec = spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _place(error: BaseException, folder: str) -> str:
    """The last line of the host's own code that `error` passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(folder) and "site-packages" not in frame.filename:
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""
