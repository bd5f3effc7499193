"""Where the default thread count comes from, and whom it affects."""

import os

import pytest
from hosting import run_host
from support import needs_openmp, require_module

from acl_py.runtime._cgroup import read_cpu_quota
from acl_py.runtime._threads import has_openmp

CPUS = min(len(os.sched_getaffinity(0)), read_cpu_quota() or 4096)
REPORT = "import acl_py; check(); print(acl_py.get_num_threads(), team_size())"


@needs_openmp
@pytest.mark.parametrize(
    ("environment", "threads"),
    [
        ({}, CPUS),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "5,2"}, 5),
        ({"OMP_NUM_THREADS": "5", "OMP_THREAD_LIMIT": "3"}, 3),
        ({"OMP_PROC_BIND": "true"}, CPUS),
    ],
)
def test_environment(environment, threads):
    assert run_host(REPORT, **environment) == f"{threads} {min(threads, 64)}"


@needs_openmp
@pytest.mark.parametrize("start", ["pass", "check()"], ids=["before the import", "after a product"])
def test_affinity(start):
    assert run_host(f"{start}; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {REPORT}") == "1 1"


@needs_openmp
def test_a_pinned_caller_does_not_pin_the_team_for_later_callers():
    run_host("""
        import acl_py
        from acl_py.runtime import Scheduler, Window
        everywhere = os.sched_getaffinity(0)
        class Masks:
            window, seen = Window(2), []
            def run(self, window, thread_id):
                self.seen.append(os.sched_getaffinity(0))
        def pinned():
            os.sched_setaffinity(0, [min(everywhere)])
            check(2)
        caller = threading.Thread(target=pinned)
        caller.start()
        caller.join()
        Scheduler(2).schedule(Masks())
        assert Masks.seen == [everywhere] * 2, Masks.seen
    """)


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "800000 100000"}, 3),
        ("0::/seen/from/the/host", {"cpu.max": "400000 100000"}, 4),
        ("0::/my job", {"my job/cpu.max": "400000 100000"}, 4),
        (
            "5:memory:/x\n4:cpu,cpuacct:/x",
            {"cpu,cpuacct/x/cpu.cfs_quota_us": "250000", "cpu,cpuacct/x/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("0::/", {"cpu.max": "100000 0"}, None),
        ("nonsense", {"cpu.max": "what"}, None),
        ("", {}, None),
    ],
)
def test_cgroup_files(tmp_path, membership, files, quota):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert read_cpu_quota(str(tmp_path / "membership"), str(tmp_path)) == quota


@needs_openmp
def test_a_cgroup_quota_sets_the_default():
    code = """
        import builtins, io
        real_open = open
        files = {"/proc/self/cgroup": b"0::/job", "/sys/fs/cgroup/job/cpu.max": b"50000 100000"}
        def fake_open(path, *args, **options):
            text = files.get(os.path.normpath(path))
            return io.BytesIO(text) if text else real_open(path, *args, **options)
        builtins.open = fake_open
    """
    assert run_host(f"{code}    {REPORT}") == "1 1"


@needs_openmp
def test_threadpoolctl_limits_us_and_we_limit_nobody():
    require_module("threadpoolctl")
    code = """
        import acl_py
        from threadpoolctl import threadpool_info, threadpool_limits
        for chosen in None, 3, 6:
            before = threadpool_info()
            acl_py.set_num_threads(chosen)
            assert acl_py.get_num_threads() == team_size() == (chosen or 4)
            assert threadpool_info() == before
            for limit in 1, 2:
                with threadpool_limits(limit):
                    assert acl_py.get_num_threads() == team_size() == limit
                    check()
            with threadpool_limits(1, user_api="blas"):
                assert team_size() == (chosen or 4)
    """
    run_host(code, OMP_NUM_THREADS="4")


@needs_openmp
def test_a_product_runs_when_the_system_refuses_threads():
    code = """
        import resource, acl_py
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
        check(16)
        assert team_size(16) < 16
    """
    run_host(code, OMP_STACKSIZE="400M")


@needs_openmp
def test_idle_threads_sleep_whatever_the_wait_policy():
    code = """
        def states():
            others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            return [open(f"/proc/self/task/{task}/stat").read().rpartition(")")[2].split()[0] for task in others]
        assert team_size(2) == 2
        while set(states()) != {"S"}:
            time.sleep(0.01)
    """
    run_host(code, OMP_WAIT_POLICY="active", OPENBLAS_NUM_THREADS="1")


def test_show_config_says_whether_there_is_openmp():
    printed = run_host("import acl_py; acl_py.show_config(); print(team_size(3))", OMP_NUM_THREADS="3")
    assert printed.endswith("3 (OpenMP)\n3" if has_openmp() else "1 (built without OpenMP, so always one)\n1")
