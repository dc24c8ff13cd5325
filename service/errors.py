"""The ways in which the service refuses or fails. `service.api.problems` gives each its HTTP status."""

import errno


class ServiceError(Exception):
    """The message names the cause and what to do, and is shown to the user."""


class StartError(ServiceError):
    """The server cannot start with these settings."""


class FolderInUseError(StartError):
    """Another server holds the data folder."""


class NotFoundError(ServiceError):
    """There is no such record, or it is another owner's."""


class ConflictError(ServiceError):
    """The record is not in a state that allows this."""


class BusyError(ServiceError):
    """A queue is full. The same request may succeed later."""


class UnavailableError(ServiceError):
    """The database, the store or the server itself is away for now."""


class RefusedError(UnavailableError):
    """The store answers, and turns down the server's credentials. Waiting will not help."""


class CrowdedError(UnavailableError):
    """The work was stopped because the server as a whole ran short of memory. Alone, it may succeed."""


class ForbiddenError(ServiceError):
    """The caller is known, and may not do this."""


class ShareFullError(ServiceError):
    """The owner has stored all that they may."""


class DiskFullError(ServiceError):
    def __str__(self) -> str:
        return "The server's disk is full, so this was not saved. Delete datasets or fits, or add space."


class TimeLimitError(ServiceError):
    """The work was stopped for running too long."""


class MemoryLimitError(ServiceError):
    """The work needs, or took, too much memory."""


class CrashError(ServiceError):
    """The process that did the work died."""


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return isinstance(error, DiskFullError)


def in_units(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
