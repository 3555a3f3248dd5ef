"""Run by Alembic, on the connection that `farm.store.schema` gives it."""

from alembic import context

from farm.store.tables import Job

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Job.metadata, render_as_batch=True
)
context.run_migrations()
