"""Versioned sets of tables. Alembic is imported only when there is something to migrate."""

from pathlib import Path
from threading import Lock
from typing import NamedTuple

import sqlalchemy as sa

from stageflow.storage.backends import Unusable

_alembic_in_use = Lock()  # `alembic.op` is one object for the whole process


class Schema(NamedTuple):
    """A set of tables with a line of migrations of its own."""

    version_table: str
    migrations: Path
    """A folder of Alembic scripts named `0001_what.py`, each with its number as `revision`."""

    def is_current(self, connection: sa.Connection) -> bool:
        known = sorted(path.name[:4] for path in self.migrations.glob("[0-9]*.py"))
        found = self._revision(connection)
        if found is not None and found not in known:
            raise Unusable(
                f"it was written by a newer version of StageFlow (schema {found!r}, "
                f"and this version knows {known[-1]!r}); upgrade StageFlow"
            )
        return found == known[-1]

    def upgrade(self, connection: sa.Connection) -> None:
        """Apply the missing migrations inside the caller's transaction."""
        from alembic.migration import MigrationContext
        from alembic.operations import Operations
        from alembic.script import ScriptDirectory

        scripts = ScriptDirectory(self.migrations, version_locations=[self.migrations])
        context = MigrationContext.configure(connection, opts={"version_table": self.version_table})
        with _alembic_in_use, Operations.context(context):
            missing = scripts.iterate_revisions("head", self._revision(connection))
            for script in reversed(list(missing)):
                script.module.upgrade()
        context.stamp(scripts, "head")

    def _revision(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table(self.version_table):
            return None
        revision = sa.column("version_num", sa.Text)
        return connection.scalar(sa.select(revision).select_from(sa.table(self.version_table)))


RUNS = Schema("stageflow_version", Path(__file__).with_name("migrations"))
