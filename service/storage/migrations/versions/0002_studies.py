"""Studies and their parts, as rows beside the fits."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("fits", Column("role", Text, nullable=False, server_default="fit"))
    # In plain SQL, since alembic would copy SQLite's whole table to add a foreign key.
    op.execute("ALTER TABLE fits ADD COLUMN parent TEXT REFERENCES fits (id)")
    for name in "pieces", "pieces_done", "first_piece", "stride":
        op.add_column("fits", Column(name, Integer))
    op.create_index("fits_by_parent", "fits", ["parent", "number"])
