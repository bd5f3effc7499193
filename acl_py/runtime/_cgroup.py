"""The CPU quota of the container or service that this process runs in."""

import os


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _quota_of(folder: str) -> int | None:
    text = _read(f"{folder}/cpu.max")
    text = text or _read(f"{folder}/cpu.cfs_quota_us") + " " + _read(f"{folder}/cpu.cfs_period_us")
    try:
        quota, period = map(int, text.split())
    except ValueError:  # no such files, or "max"
        return None
    return -(-quota // period) if quota > 0 and period > 0 else None


def read_cpu_quota(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int | None:
    """Return the tightest quota of the process's cgroup (v1 or v2) and its ancestors, in whole CPUs."""
    folders = set()
    for entry in _read(membership).splitlines():
        controllers, _, path = entry.partition(":")[2].partition(":")
        if controllers == "" or "cpu" in controllers.split(","):
            parts = path.rstrip("/").split("/")
            for depth in range(1, len(parts) + 1):
                folders.add(f"{mount}/{controllers}{'/'.join(parts[:depth])}")
    return min(filter(None, map(_quota_of, folders)), default=None)
