"""`ldsfit check`: compare every stored file with its record."""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

from service.cli import CommandError
from service.cli.serve import settings_from
from service.errors import ServiceError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It reads the server's LDSFIT_* variables, and is safe while the server runs."
    parser.add_argument(
        "--data-dir",
        metavar="PATH",
        default=argparse.SUPPRESS,
        help="The server's folder of datasets and fits.",
    )
    parser.add_argument(
        "--repair",
        action="store_true",
        help="Remove the files that no record owns, and give older files a checksum.",
    )


def run(arguments: argparse.Namespace) -> None:
    from service.storage.audit import audit
    from service.storage.blobs import Scratch
    from service.storage.database import Database
    from service.storage.store import open_blobs

    settings = settings_from(arguments)
    if not (settings.database_url or (settings.data_dir / "ldsfit.sqlite").exists()):
        raise CommandError(f"There is no store in {settings.data_dir}. Set --data-dir.")
    try:
        with tempfile.TemporaryDirectory() as folder, closing(Database(settings)) as database:
            # What is in S3 is checked, and not the server's copies of it.
            own = settings.model_copy(update={"data_dir": Path(folder)}) if settings.s3_url else settings
            found = audit(database, open_blobs(own, Scratch(Path(folder, "scratch"), 0)), arguments.repair)
            removed = arguments.repair and not database.faults()
    except (ServiceError, OSError) as error:
        raise CommandError(str(error)) from None
    for fault in found.faults:
        print(fault)
    for key in found.orphans:
        print(f"{key}: no record owns it{', so it was removed' if removed else ''}.")
    older = (
        f" ({found.unsummed:,} had no checksum, and are only known to be complete)" if found.unsummed else ""
    )
    print(
        f"Sound files: {found.sound:,}{older}. Faults: {len(found.faults):,}. Orphans: {len(found.orphans):,}."
    )
    if found.faults:
        raise CommandError(
            "The store is damaged. Restore what is listed from a backup, or delete its records."
        )
    if found.orphans and not removed:
        raise CommandError("Some files have no record. `ldsfit check --repair` removes them.")
