"""Cache sizes, from which block sizes follow."""

_TYPICAL = {1: 32 << 10, 2: 512 << 10, 3: 8 << 20}
_UNITS = {"K": 1 << 10, "M": 1 << 20}


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode().strip()


def read_cache_sizes(folder: str = "/sys/devices/system/cpu/cpu0/cache") -> tuple[int, int, int]:
    """Return the bytes of L1 data, L2 and L3 cache; typical sizes where the system does not say."""
    sizes = dict(_TYPICAL)
    for index in range(4):
        try:
            kind, level, size = (_read(f"{folder}/index{index}/{name}") for name in ("type", "level", "size"))
            if kind != "Instruction" and int(size[:-1]) > 0:
                sizes[int(level)] = int(size[:-1]) * _UNITS[size[-1]]
        except (OSError, ValueError, KeyError):
            continue
    return sizes[1], sizes[2], sizes[3]
