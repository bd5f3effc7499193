"""What a search costs its host: memory that does not grow with the corpus, and a wait that Ctrl-C can end."""

import sys

import pytest
from hosting import run_host


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's limit on data leaves out mapped files")
def test_a_mapped_corpus_streams_through_a_small_allowance(tmp_path):
    run_host(f"""
        import re, resource, acl_py
        with open({str(tmp_path / "corpus")!r}, "wb") as file:
            file.seek(96 << 20)
            file.write(bytes([1] * 192))
        corpus = np.memmap(file.name, np.int8, "r").reshape(-1, 192)
        queries = np.ones((1000, 192), np.int8)
        spread = oracle.full_range(rng, (1500, 192), np.int8)
        check(2)
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (32 << 20), -1))
        acl_py.topk(queries, spread, 100, metric="cosine", threads=2)
        for count in 1, 5:
            scores, indices = acl_py.topk(queries[:count], corpus, 2, metric="l2", threads=2)
            assert scores.tolist() == [[0, 192]] * count and indices.tolist() == [[len(corpus) - 1, 0]] * count
    """)


def test_ctrl_c_stops_a_search_and_the_next_one_works():
    """Each call would outlast the time-out, so returning at all shows that it was stopped."""
    run_host("""
        import acl_py
        def ones(*shape):
            return np.broadcast_to(np.ones(shape[-1], np.int8), shape)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        corpus, nothing = ones(1 << 42, 64), np.broadcast_to(False, 1 << 42)
        long = np.broadcast_to(np.int8(1), (9, 1 << 42))
        for threads in 1, 2:
            for queries, vectors, options in [
                (ones(64), corpus, {"metric": "l2"}),
                (ones(40, 64), corpus, {"metric": "cosine"}),
                (ones(64), corpus, {"where": nothing}),
                (long[:5], long, {"metric": "l2"}),
                (ones(1 << 24, 4096), ones(1 << 12, 4096), {}),
            ]:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                try:
                    acl_py.topk(queries, vectors, 1, threads=threads, **options)
                    sys.exit("it ran to the end")
                except KeyboardInterrupt:
                    assert np.array_equal(acl_py.topk(a, b.T, 1, threads=threads)[1][:, 0], expected.argmax(axis=1))
    """)
