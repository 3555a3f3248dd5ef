"""An index that spares `farm status` two passes over a job's experiments."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_index("experiment_by_status", "experiment", ["job_id", "status", "number"])
