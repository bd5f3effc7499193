"""The CPU quota of the container or service that this process runs in."""

import os


def _words(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).split()
    except OSError:
        return []


def _quota_of(folder: str) -> int | None:
    words = _words(f"{folder}/cpu.max")
    words = words or _words(f"{folder}/cpu.cfs_quota_us") + _words(f"{folder}/cpu.cfs_period_us")
    try:
        quota, period = map(int, words)
    except ValueError:  # no such files, or "max"
        return None
    return -(-quota // period) if quota > 0 and period > 0 else None


def read_cpu_quota(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int | None:
    """Return the tightest quota of the process's cgroup (v1 or v2) and its ancestors, in whole CPUs."""
    folders = set()
    for entry in _words(membership):
        controllers, _, path = entry.partition(":")[2].partition(":")
        if controllers == "" or "cpu" in controllers.split(","):
            parts = path.rstrip("/").split("/")
            for depth in range(1, len(parts) + 1):
                folders.add(f"{mount}/{controllers}{'/'.join(parts[:depth])}")
    return min(filter(None, map(_quota_of, folders)), default=None)
