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


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's limit on data leaves out mapped files")
def test_an_index_of_mapped_floats_needs_only_its_bytes_and_a_small_allowance(tmp_path):
    """All but one of the vectors tie, which leaves the most survivors."""
    run_host(f"""
        import re, resource, acl_py
        with open({str(tmp_path / "vectors")!r}, "wb") as file:
            file.seek(96 << 20)
            file.write(np.ones(32).tobytes())
        vectors = np.memmap(file.name, np.float64, "r").reshape(-1, 32)
        acl_py.set_num_threads(2)
        check(2)
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (48 << 20), -1))
        index = acl_py.Index(vectors)
        for count in 1, 20:
            scores, indices = index.search(np.ones((count, 32)), 2)
            assert scores.tolist() == [[32, 0]] * count and indices.tolist() == [[len(vectors) - 1, 0]] * count
            assert index.within(np.ones((count, 32)), 1e-30)[2].tolist() == [len(vectors) - 1] * count
    """)


def test_ctrl_c_stops_an_index_and_the_next_call_works():
    """Each call would take minutes, so returning in time shows that it was stopped."""
    run_host("""
        import acl_py
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        vectors = rng.standard_normal((20_000, 256), np.float32)
        index, queries = acl_py.Index(vectors, metric="l2"), np.broadcast_to(vectors[9], (1 << 23, 256))
        wild = np.broadcast_to(np.float32(1e30), queries.shape)  # Every vector survives for these.
        for threads in 1, 2:
            for call in [
                lambda: index.search(queries, 1, threads=threads),
                lambda: index.search(wild, 1, threads=threads),
                lambda: index.within(queries, 300, threads=threads),
                lambda: acl_py.Index(np.broadcast_to(np.float16(1), (1 << 18, 1 << 12))),
            ]:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                try:
                    call()
                    sys.exit("it ran to the end")
                except KeyboardInterrupt:
                    assert index.search(vectors[:5], 1, threads=threads)[1].ravel().tolist() == [0, 1, 2, 3, 4]
    """)
