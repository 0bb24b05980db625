"""`stageflow.toml`: a host's stages, plans, secrets, model and server settings."""

from stageflow.config.errors import ConfigError
from stageflow.config.reader import load_config
from stageflow.config.settings import Config, Plan

__all__ = ["Config", "ConfigError", "Plan", "load_config"]
