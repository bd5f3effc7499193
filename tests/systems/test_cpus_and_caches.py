"""How each operating system's header counts CPUs and caches, on machines that are played by the stand-ins in fakes/."""

import functools
import json
import subprocess

import pytest
from support import TESTS, require_program

HERE = TESTS / "systems"
HEADERS = TESTS.parent / "acl_py" / "runtime" / "system"
ANY_GROUP = -1


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    @functools.cache
    def program_for(system):
        program = tmp_path_factory.mktemp(system) / "report"
        flags = [f"-D{system}", "-iquote", HEADERS, "-I", HERE / "fakes", "-Werror=implicit-function-declaration"]
        subprocess.run([require_program("cc"), *flags, HERE / "report.c", "-o", program], check=True)
        return program

    def run(system, settings, folder=None):
        environment = {name: str(value) for name, value in settings.items()}
        return json.loads(subprocess.check_output([program_for(system)], env=environment, cwd=folder))

    return run


def mac(*levels):
    settings = {"hw.nperflevels": len(levels), "hw.logicalcpu": sum(cpus for _, cpus in levels)}
    for level, (name, cpus) in enumerate(levels):
        settings[f"hw.perflevel{level}.logicalcpu"] = cpus
        if name:
            settings[f"hw.perflevel{level}.name"] = name
    return settings


@pytest.mark.parametrize(
    ("settings", "cpus"),
    [
        (mac(("Super", 6), ("Performance", 12)), 18),
        (mac(("Super", 4), ("Efficiency", 6)), 4),
        (mac(("Super", 2), ("Performance", 4), ("Efficiency", 6)), 6),
        (mac(("Performance", 8), ("Efficiency", 2)), 8),
        (mac((None, 8), (None, 2)), 8),
        (mac(("Standard", 3)), 3),
        (mac(("Efficiency", 4)), 4),
        ({"hw.logicalcpu": 16}, 16),
    ],
)
def test_a_mac_counts_every_level_but_efficiency(report, settings, cpus):
    assert report("MACOS", settings)["cpus"] == cpus


def test_the_caches_of_a_mac_are_those_of_its_fastest_cores(report):
    of_all = {"hw.l1dcachesize": 32 << 10, "hw.l2cachesize": 256 << 10, "hw.cacheconfig": "16 2 2 16"}
    assert report("MACOS", of_all | {"hw.l3cachesize": 16 << 20})["caches"] == [[32, 2], [256, 2], [16384, 16]]
    fastest = {"l1dcachesize": 128 << 10, "l2cachesize": 12 << 20, "cpusperl2": 4}
    apple = of_all | {"hw.cacheconfig": "10 1 2"} | {f"hw.perflevel0.{name}": value for name, value in fastest.items()}
    assert report("MACOS", apple)["caches"] == [[128, 1], [12288, 4], [0, 0]]


@pytest.mark.parametrize(
    ("settings", "groups"),
    [
        ({"VERSION": 11, "GROUPS": "64 64"}, [ANY_GROUP] * 128),
        ({"VERSION": 11, "GROUPS": "64 8", "HOME_GROUP": 1}, [ANY_GROUP] * 72),
        ({"VERSION": 11, "GROUPS": "24"}, [ANY_GROUP] * 24),
        ({"VERSION": 11, "GROUPS": "64 64", "CONFINED": 0xF0}, [0] * 4),
        ({"VERSION": 11, "GROUPS": "64 64", "CONFINED": 2**64 - 1, "HOME_GROUP": 1}, [1] * 64),
        ({"VERSION": 10, "GROUPS": "64 64"}, [0] * 64 + [1] * 64),
        ({"VERSION": 10, "GROUPS": "48 48 20", "HOME_GROUP": 1}, [1] * 48 + [2] * 20 + [0] * 48),
        ({"VERSION": 10, "GROUPS": "64 64", "CONFINED": 0xF0}, [0] * 4),
        ({"VERSION": 10, "GROUPS": "24"}, [0] * 24),
    ],
)
def test_windows_has_a_thread_for_each_cpu_of_each_group(report, settings, groups):
    found = report("WINDOWS", settings)
    assert found["cpus"] == found["cpus afterwards"] == len(groups)
    assert found["groups"] == groups


def test_the_caches_of_windows(report):
    assert report("WINDOWS", {"GROUPS": "64"})["caches"] == [[48, 2], [1024, 2], [32768, 16]]


def test_the_caches_of_linux(report, tmp_path):
    assert report("LINUX", {}, tmp_path)["caches"] == [[0, 0]] * 3
    caches = [
        (1, "Instruction", "32K", "1"),
        (1, "Data", "48K", "00000001,00000000,00000001"),
        (2, "Unified", "1024K", "f"),
        (3, "Unified", "32768K", "000000ff,00000000,ffffffff"),
    ]
    for index, values in enumerate(caches):
        (tmp_path / f"index{index}").mkdir()
        for name, value in zip(("level", "type", "size", "shared_cpu_map"), values, strict=True):
            (tmp_path / f"index{index}" / name).write_text(f"{value}\n")
    assert report("LINUX", {}, tmp_path)["caches"] == [[48, 2], [1024, 4], [32768, 40]]
