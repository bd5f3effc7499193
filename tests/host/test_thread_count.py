"""Where the default thread count comes from, and whom it affects."""

import os

import numpy as np
import pytest
from hosting import run_host
from support import needs_openmp, require_module

import acl_py
from acl_py._inspect import explain
from acl_py.runtime import Scheduler, Window
from acl_py.runtime._cgroup import read_cpu_quota
from acl_py.runtime._threads import has_openmp

pytestmark = [pytest.mark.llvm, pytest.mark.serial]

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
        everywhere = os.sched_getaffinity(0)
        def pinned():
            os.sched_setaffinity(0, [min(everywhere)])
            check(2)
        in_thread(pinned)
        assert on_each_thread(2, lambda: os.sched_getaffinity(0)) == [everywhere] * 2
    """)


@needs_openmp
@pytest.mark.parametrize("first", ["the pinned thread", "the main thread"])
def test_no_thread_of_the_host_is_pinned_or_unpinned(first):
    run_host(f"""
        import acl_py
        everywhere = os.sched_getaffinity(0)
        def work(cpus):
            os.sched_setaffinity(0, cpus)
            check(2), check()
            assert os.sched_getaffinity(0) == cpus
            assert acl_py.get_num_threads() == min(len(cpus), {CPUS})
        turns = [lambda: in_thread(work, {{max(everywhere)}}), lambda: work(everywhere)]
        for turn in turns if {first == "the pinned thread"} else reversed(turns):
            turn()
        in_child(lambda: [turn() for turn in turns])
    """)


@needs_openmp
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads"}])
def test_openmp_binding_pins_neither_the_caller_nor_the_team(binding):
    code = """
        everywhere = os.sched_getaffinity(0)
        check(2), check()
        assert on_each_thread(2, lambda: os.sched_getaffinity(0)) == [everywhere] * 2
    """
    run_host(code, **binding)


def v1_quota(folder, cpus):
    return {f"{folder}/cpu.cfs_quota_us": str(int(cpus * 100000)), f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "800000 100000"}, 3),
        ("0::/seen/from/the/host", {"cpu.max": "400000 100000"}, 4),
        ("0::/my job", {"my job/cpu.max": "400000 100000"}, 4),
        ("5:memory:/x\n4:cpu,cpuacct:/x", v1_quota("cpu,cpuacct/x", 2.5), 3),
        ("4:cpuacct,cpu:/x", v1_quota("cpu,cpuacct/x", 3), 3),
        ("4:cpuacct,cpu:/x", v1_quota("cpu/x", 3), 3),
        ("4:cpu,cpuacct:/docker/abc/job", v1_quota("cpu", 8) | v1_quota("cpu/job", 2), 2),
        ("4:cpu:/docker/abc/jobs/one", v1_quota("cpu/jobs", 2) | v1_quota("cpu/jobs/one", 5), 2),
        ("0::/docker/abc/job", {"job/cpu.max": "200000 100000"}, 2),
        ("0::/ours/job", {"ours/job/cpu.max": "500000 100000", "job/cpu.max": "100000 100000"}, 5),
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
@pytest.mark.parametrize("limiter", ["torch", "threadpoolctl"])
def test_the_later_setting_wins_and_a_block_still_limits(limiter):
    require_module(limiter), require_module("threadpoolctl")
    code = f"""
        import {limiter} as limiter, acl_py
        from threadpoolctl import threadpool_info, threadpool_limits
        lower = getattr(limiter, "set_num_threads", threadpool_limits)
        threadpool_info()
        lower(1)
        acl_py.set_num_threads(3)
        for _ in range(2):
            assert acl_py.get_num_threads() == team_size() == in_thread(team_size) == 3
            for limit in 1, 2:
                with threadpool_limits(limit):
                    assert acl_py.get_num_threads() == team_size() == limit
                    assert in_thread(team_size) == 3
        acl_py.set_num_threads(4)
        assert team_size() == 4
        lower(2)
        assert team_size() == 2
    """
    run_host(code, OMP_NUM_THREADS="4")


@needs_openmp
@pytest.mark.parametrize("strategy", ["static", "dynamic"])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_call_from_a_kernel_stays_on_its_thread(threads, strategy):
    sizes = []

    class Inner:
        window = Window(4)

        def run(self, window, thread_id):
            sizes.append(window.num_iterations())

    class Outer:
        window = Window(threads)

        def run(self, window, thread_id):
            Scheduler(4).schedule(Inner())

    Scheduler(threads).schedule(Outer(), strategy=strategy)
    Scheduler(threads).run_workloads([lambda _: Scheduler(4).schedule(Inner())])
    assert sizes == [4] * (threads + 1)
    Scheduler(4).schedule(Inner())
    assert sizes[threads + 1 :] == [1] * 4


@needs_openmp
def test_a_product_in_a_one_thread_workload_gets_one_thread():
    a, granted = np.ones((400, 400), np.int8), []

    def multiply(thread_id):
        granted.append(explain(acl_py.matmul, a, a, threads=2).threads)

    Scheduler(1).run_workloads([multiply])
    multiply(0)
    assert granted == [1, 2]


@needs_openmp
def test_a_product_runs_when_the_system_refuses_threads_and_the_team_grows_afterwards():
    code = """
        import resource, acl_py
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30), limits[1]))
        check(16)
        assert team_size(16) < 16
        resource.setrlimit(resource.RLIMIT_AS, limits)
        while team_size(16) < 16:  # it asks again only now and then
            time.sleep(0.01)
        check(16)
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
