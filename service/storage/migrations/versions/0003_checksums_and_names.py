"""The size and checksum of each blob, idempotent uploads, blobs on their way in, and named models."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in "datasets", "fits":
        op.add_column(table, Column("size", BigInteger))
        op.add_column(table, Column("checksum", Text))
    for name in "idempotency_key", "request":
        op.add_column("datasets", Column(name, Text))
    op.create_index("datasets_by_key", "datasets", ["idempotency_key"], unique=True)
    op.add_column("garbage", Column("due", Double))
    op.create_table(
        "models",
        Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("owner", "name")),
        Column("fit", Text, ForeignKey("fits.id"), nullable=False),
        Column("named_at", Double, nullable=False),
    )
    op.create_index("models_by_name", "models", ["owner", "name"], unique=True)
    op.create_index("models_by_fit", "models", ["fit"])
