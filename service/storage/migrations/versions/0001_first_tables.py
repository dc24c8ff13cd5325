"""Datasets, fits, garbage and totals."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table("datasets", *_owned_record(), Column("description", Text, nullable=False))
    op.create_index("datasets_by_owner", "datasets", ["owner", "number"])
    op.create_table(
        "fits",
        *_owned_record(),
        Column("dataset", Text, ForeignKey("datasets.id"), nullable=False),
        *(Column(name, Text, nullable=False) for name in ("method", "status")),
        Column("turn", BigInteger),
        Column("memory", BigInteger, nullable=False),
        *(Column(name, Integer, nullable=False) for name in ("attempt", "crashes", "losses")),
        *(Column(name, Double) for name in ("started_at", "finished_at")),
        *(Column(name, Text) for name in ("idempotency_key", "progress", "error")),
        Column("options", Text, nullable=False),
    )
    op.create_index("fits_by_owner", "fits", ["owner", "number"])
    op.create_index("fits_by_dataset", "fits", ["dataset", "number"])
    op.create_index("fits_by_status", "fits", ["status", "owner", "number"])
    op.create_index("fits_by_key", "fits", ["idempotency_key"], unique=True)
    op.create_table("garbage", Column("key", Text, primary_key=True))
    op.create_table(
        "totals",
        *(Column(name, Text, primary_key=True) for name in ("method", "outcome")),
        Column("bucket", Integer, primary_key=True),
        Column("runs", BigInteger, nullable=False),
        Column("seconds", Double, nullable=False),
    )


def _owned_record() -> list[Column]:
    return [
        Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("id", Text, nullable=False, unique=True),
        Column("owner", Text, nullable=False),
        Column("created_at", Double, nullable=False),
    ]
