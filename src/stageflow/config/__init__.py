"""`stageflow.toml`: a host's stages, plans, secrets, model and server settings."""

from stageflow.config.auth import Auth
from stageflow.config.errors import ConfigError
from stageflow.config.plans import Plan
from stageflow.config.reader import load_config
from stageflow.config.settings import Config

__all__ = ["Auth", "Config", "ConfigError", "Plan", "load_config"]
