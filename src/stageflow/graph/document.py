"""The pipeline format, under the name by which the runtime imports it."""

from stageflow.document import *  # noqa: F403
