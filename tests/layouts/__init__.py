"""The layout test: every array argument of every public function, in random layouts.

To join it, add a file `case_NAME.py` to this folder. It is found by its name.

    from layouts.joining import joins, takes_no_arrays

    @joins("acl_py.rms_norm", not_arrays="eps")
    def rms_norm(trial):
        rows, width = trial.sizes(60, 3000)             # tiny in half of the trials, and otherwise up to these
        x, weight = trial.floats(rows, width), trial.floats(width)
        out = trial.output(np.zeros_like(x))            # an array that the call may write
        trial.call(acl_py.rms_norm, x, weight, out=out)  # lays out every other array among the arguments
        assert_same(out, oracle_of_rms_norm(x, weight), np.float32)

    takes_no_arrays("acl_py.KVCache", "acl_py.KVCache.truncate")

`test_random_layouts.py` runs each case many times, and checks that no byte changed but the outputs' own. It fails if a
public function is named in no case, or if one of its arguments never got an array and is not in `not_arrays`.
"""
