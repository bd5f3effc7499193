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


def _lineage(root: str, path: str) -> list[str]:
    """The folders of a group and its ancestors. In a container, `path` may start above `root`."""
    names = path.strip("/").split("/")
    start = next((i for i in range(len(names)) if os.path.isdir("/".join([root, *names[i:]]))), 0)
    return ["/".join([root, *names[start:end]]) for end in range(start, len(names) + 1)]


def read_cpu_quota(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int | None:
    """Return the tightest quota of the process's cgroup (v1 or v2) and its ancestors, in whole CPUs."""
    folders = []
    for entry in _read(membership).splitlines():
        controllers, _, path = entry.partition(":")[2].partition(":")
        if controllers == "":
            folders += _lineage(mount, path)
        elif "cpu" in controllers.split(","):
            # A v1 mount's name is only a convention, and need not follow the order of the list.
            for name in {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"}:
                folders += _lineage(f"{mount}/{name}", path)
    return min(filter(None, map(_quota_of, folders)), default=None)
