"""The SQL tables. A change here needs a migration in `migrations/versions`. Times are Unix seconds."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)

MODEL_NAME = "[A-Za-z0-9][A-Za-z0-9._-]{0,99}"

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")

datasets = Table(
    "datasets",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("description", Text, nullable=False),  # JSON
    Column("size", BigInteger),  # of its blobs; with the checksum, null in what the first release stored
    Column("checksum", Text),  # one for each blob, with a space between
    Column("idempotency_key", Text),  # a digest of the owner and the key
    Column("request", Text),  # a digest of what was sent with that key
    Index("datasets_by_owner", "owner", "number"),
    Index("datasets_by_key", "idempotency_key", unique=True),
)

# Every job: a fit, a study of a fit, or a part of a study.
fits = Table(
    "fits",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("dataset", Text, ForeignKey("datasets.id"), nullable=False),
    Column("method", Text, nullable=False),  # or a study's kind
    Column("status", Text, nullable=False),
    Column("turn", BigInteger),  # its place in the fair order, while it is unfinished and can be run
    Column("memory", BigInteger, nullable=False),  # estimated bytes
    Column("attempt", Integer, nullable=False),  # only the run that holds the latest may write
    Column("crashes", Integer, nullable=False),  # runs whose process died
    Column("losses", Integer, nullable=False),  # runs whose server or Dask worker vanished
    Column("idempotency_key", Text),  # a digest of the owner and the key
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("progress", Text),  # JSON
    Column("error", Text),  # JSON
    Column("options", Text, nullable=False),  # JSON
    Column("role", Text, nullable=False, server_default="fit"),  # "fit", "study" or "part"
    Column("parent", Text, ForeignKey("fits.id")),  # a study's fit, or a part's study
    Column("pieces", Integer),  # in the whole study
    Column("pieces_done", Integer),  # of a study
    Column("first_piece", Integer),  # of a part, which has every `stride`-th from there on
    Column("stride", Integer),
    Column("size", BigInteger),  # of its result
    Column("checksum", Text),
    Index("fits_by_parent", "parent", "number"),
    Index("fits_by_owner", "owner", "number"),
    Index("fits_by_dataset", "dataset", "number"),
    Index("fits_by_status", "status", "owner", "number"),
    Index("fits_by_key", "idempotency_key", unique=True),
)

models = Table(
    "models",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("fit", Text, ForeignKey("fits.id"), nullable=False),
    Column("named_at", Double, nullable=False),
    Index("models_by_name", "owner", "name", unique=True),
    Index("models_by_fit", "fit"),
)

# Blobs whose records were deleted, or are yet to be written. A server removes only what is listed here.
garbage = Table(
    "garbage",
    metadata,
    Column("key", Text, primary_key=True),
    Column("due", Double),  # of a blob on its way in: when to give up on its record
)

# Running totals for the metrics, which any replica can report and which deleting a fit does not lower.
totals = Table(
    "totals",
    metadata,
    Column("method", Text, primary_key=True),
    Column("outcome", Text, primary_key=True),  # a final status, or "crashed"
    Column("bucket", Integer, primary_key=True),  # of the run's duration
    Column("runs", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
)
