"""What this machine, or the container on it, has to offer."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def cores(root: Path = Path("/")) -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups(root, "cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            counts.append(math.ceil(quota[0] / quota[1]))
    return min(counts)


def memory(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().total]
    for group in _groups(root, "memory"):
        limits += _numbers(group, "memory.max") or _numbers(group, "memory.limit_in_bytes")
    return min(limits)


def open_files() -> int:
    """How many the server may have, after `allow_open_files`."""
    import resource  # not on Windows, where only the client runs

    most, hard = 10_240 if sys.platform == "darwin" else 2**20, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return most if hard == resource.RLIM_INFINITY else min(most, hard)


def allow_open_files() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files(), resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def held_by(process: psutil.Process) -> int:
    """Its bytes of memory. Mapped files do not count, since the system can drop their pages."""
    if sys.platform == "darwin":
        usage = (ctypes.c_uint64 * 12)()  # rusage_info_v0, whose tenth word is ri_phys_footprint
        ctypes.CDLL(None).proc_pid_rusage(process.pid, 0, usage)
        return usage[9]
    try:
        pages = process.memory_info()
    except psutil.Error:
        return 0
    return pages.rss - pages.shared


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and all above it, in either version. The limit of each one applies."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount, own = root / "sys/fs/cgroup" / (controllers and controller), Path(path.lstrip("/"))
                yield from (mount / group for group in (own, *own.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    try:
        return [int(word) for file in files for word in (group / file).read_text().split()]
    except (OSError, ValueError):  # no such file, or "max"
        return []
