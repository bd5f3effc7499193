"""acl_py.gguf.load."""

import contextlib
import copy
import struct
import tracemalloc

import block_oracle
import numpy as np
import pytest
from block_oracle import F32, assert_same_bits
from gguf_files import HALVES, dequantized, gguf, quantized, random_blocks, write

from acl_py import Linear
from acl_py.gguf import load
from acl_py.gguf._container import read_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
MOST_BITS = {"Q4_0": 4.7, "Q4_1": 5.3, "Q4_K": 5.3, "Q2_K": 5.3, "Q3_K": 4.7}
VOCABULARY = {"token_list": ["a", "bc", "é"], "token_scores": [0.5, 1.0, 2.0]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.fixture
def small(rng, path):
    tensors = {"first": random_blocks(rng, "Q4_0", 3, 64), "second": random_blocks(rng, "Q8_0", 2, 32)}
    return bytearray(write(path, tensors, VOCABULARY).read_bytes())


@contextlib.contextmanager
def peak_under(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", HALVES)
def test_each_type_keeps_its_weights_and_has_the_documented_bits(isa, rng, path, kind):
    tensor, x = random_blocks(rng, kind, 45, 768), rng.standard_normal((5, 768), F32)
    layer = load(write(path, {"w": tensor}))["w"]
    expected = block_oracle.product(x, **block_oracle.parameters_of(layer))
    for same in layer, copy.deepcopy(layer), Linear.from_arrays(layer.to_arrays()):
        np.testing.assert_array_equal(same.dequantize(), dequantized(*tensor))
        assert_same_bits(same(x), expected)
        assert_same_bits(same(x[2]), expected[2])
        assert same.nbytes == layer.nbytes
    true = x @ dequantized(*tensor).T
    assert np.linalg.norm(expected - true) < 0.01 * np.linalg.norm(true)


@pytest.mark.parametrize("kind", HALVES)
def test_memory(rng, path, kind):
    shape = 1024, 2048
    tensor = random_blocks(rng, kind, *shape)
    write(path, dict.fromkeys("abc", tensor))
    most = MOST_BITS.get(kind, 9.5) * shape[0] * shape[1] / 8
    with peak_under(3 * most + tensor[1].nbytes):
        layers = load(path)
    assert layers["c"].nbytes <= most
    np.testing.assert_array_equal(layers["c"].dequantize([0, 500, -1]), dequantized(kind, tensor[1][[0, 500, -1]]))


def test_other_tensors_are_float32_arrays_that_outlive_the_file(rng, path):
    real = rng.standard_normal((3, 2, 32), F32)
    tensors = {kind: quantized(kind, real) for kind in ("F32", "F16", "BF16", "Q8_0")}
    tensors |= {"matrix": quantized("F16", real[0]), "vector": quantized("Q4_0", real[0, 0])}
    with pytest.warns(UserWarning, match=r"2 quantized tensors \(1-D Q4_0, 3-D Q8_0\)"):
        found = load(str(write(path, tensors, VOCABULARY | {"custom_alignment": 256})))
    path.write_bytes(b"")
    assert list(found) == list(tensors)
    for name, array in found.items():
        assert array.flags.writeable
        np.testing.assert_array_equal(array, dequantized(*tensors[name]), strict=True)


def test_a_model_in_several_files(rng, path):
    tensors = {f"w{index}": random_blocks(rng, "Q4_0", 2, 32) for index in range(5)}
    write(path, tensors, split_max_tensors=2)
    first, second, third = sorted(path.parent.iterdir())
    found = load(first)
    assert list(found) == list(tensors)
    np.testing.assert_array_equal(found["w4"].dequantize(), dequantized(*tensors["w4"]))
    with pytest.raises(ValueError, match="give the first"):
        load(second)
    third.write_bytes(third.read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"{third.name}: tensor w4: .*cut short"):
        load(first)
    third.write_bytes(second.read_bytes())
    with pytest.raises(ValueError, match="not part 3"):
        load(first)
    third.unlink()
    with pytest.raises(FileNotFoundError, match=third.name):
        load(first)


def test_a_type_that_nothing_reads_is_named_before_anything_is_converted(rng, path):
    write(path, {"large": random_blocks(rng, "Q8_0", 2048, 1024), "odd": random_blocks(rng, "Q8_K", 2, 256)})
    with peak_under(1 << 20), pytest.raises(ValueError, match="tensor odd: its type is Q8_K"):
        load(path)


def test_other_quantized_types_come_as_floats_with_one_warning(rng, path):
    tensors = {kind: random_blocks(rng, kind, 500, 256) for kind in ("IQ2_XXS", "IQ3_S", "Q4_K")}
    for _, data in tensors.values():
        data[:, 1] &= 0xBF
    with pytest.warns(UserWarning, match=r"2-D IQ2_XXS, 2-D IQ3_S.* 1\.02 MB of memory for 0\.088 MB") as caught:
        found = load(write(path, tensors))
    assert len(caught) == 1 and caught[0].filename == __file__ and isinstance(found.pop("Q4_K"), Linear)
    for name, array in found.items():
        np.testing.assert_array_equal(array, dequantized(*tensors[name]), strict=True)


def test_mxfp4_keeps_scales_beyond_float16_and_refuses_the_absurd(isa, rng, path):
    tensor, x = random_blocks(rng, "MXFP4", 6, 64), rng.standard_normal((3, 64), F32)
    tensor[1][:, 0] = 0, 1, 103, 144, 200, 228
    layer = load(write(path, {"w": tensor}))["w"]
    np.testing.assert_array_equal(copy.deepcopy(layer).dequantize(), dequantized(*tensor))
    assert_same_bits(layer(x), block_oracle.product(x, **block_oracle.parameters_of(layer)))
    tensor[1][5, 0] = 255  # which stands for NaN
    with pytest.raises(ValueError, match="tensor w: its scales go beyond"):
        load(write(path, {"w": tensor}))


def test_integers_scalars_and_unusual_shapes_load(rng, path):
    arrays = {f"I{bits}": np.array([[-1, 2 ** (bits - 1) - 1]], f"int{bits}") for bits in (8, 16, 32, 64)}
    arrays |= {"scalar": np.array(2.5, F32), "count": np.array(7, np.int32), "empty": np.ones((3, 0), F32)}
    arrays |= {"five axes": rng.standard_normal((2, 1, 3, 1, 2), F32)}
    kinds = {name: f"{array.dtype.kind.upper()}{array.itemsize * 8}" for name, array in arrays.items()}
    tensors = {name: (kinds[name], array) for name, array in arrays.items()}
    found = load(write(path, tensors | {"short scalar": ("BF16", np.array(0x4020, np.uint16))}))
    for name, array in (arrays | {"short scalar": arrays["scalar"]}).items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_bytes_that_no_tensor_owns_are_noticed(path):
    whole = write(path, dict.fromkeys(["first", "second"], ("F32", np.ones(64, F32)))).read_bytes()

    def damaged(place, value):
        path.write_bytes(whole[:place] + bytes([value]) + whole[place + 1 :])
        return path

    first_type, second_type = (whole.index(name) + len(name) + 12 for name in (b"first", b"second"))
    with pytest.raises(ValueError, match="tensor first: a gap of 128 bytes"):
        load(damaged(first_type, gguf.GGMLQuantizationType.F16))
    for place, value in (second_type, gguf.GGMLQuantizationType.F16), (8, 1), (8, 0):  # at 8 is the tensor count
        with pytest.warns(UserWarning, match="bytes left over"):
            load(damaged(place, value))
    path.write_bytes(whole + bytes(5))
    with pytest.warns(UserWarning, match="5 bytes left over after tensor second"):
        assert load(path)["second"].tolist() == [1] * 64


def test_settings_of_every_kind_are_read_and_one_of_the_wrong_kind_is_named(small, path):
    settings, _ = read_model(path)
    assert settings["general.architecture"] == "llama"
    assert settings["tokenizer.ggml.tokens"]() == VOCABULARY["token_list"]
    assert settings["tokenizer.ggml.scores"]() == VOCABULARY["token_scores"]
    with pytest.raises(ValueError, match=r"split\.count is not a number"):
        load(write(path, {}, {"string": ("split.count", "2")}))


def test_a_file_cut_anywhere_is_refused(small, path):
    for size in range(len(small) - 28):  # the rest is padding
        path.write_bytes(small[:size])
        with pytest.raises(ValueError, match=r"cut short|empty"):
            load(path)
    with pytest.raises(ValueError, match="tensor second"):
        load(path)


@pytest.mark.parametrize(
    ("place", "code", "value", "message"),
    [
        (0, "I", 1 << 30, "cut short"),
        (4, "Q", 33, "tensor first"),
        (4, "Q", 0, "tensor first: a gap"),
        (12, "Q", 1, "tensor first: a gap of 92 bytes lies before tensor second"),
        (12, "Q", 1 << 40, "tensor first: .*cut short"),
        (12, "Q", (1 << 64) - 1, "tensor first: .*damaged"),
        (12, "Q", 5, "tensor first: it overlaps tensor second"),
        (20, "I", 999, "tensor first: its type, number 999"),
        (24, "Q", 1, "tensor first: .*offset"),
        (24, "Q", 1 << 63, "tensor first: .*cut short"),
    ],
)
def test_a_damaged_entry_is_named(small, path, place, code, value, message):
    struct.pack_into(f"<{code}", small, small.index(b"first") + 5 + place, value)
    path.write_bytes(small)
    with peak_under(1 << 20), pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_damaged_byte_causes_another_error_or_a_large_allocation(small, path):
    with peak_under(1 << 21):
        for place in range(small.index(b"second") + 40):
            path.write_bytes(small[:place] + bytes([small[place] ^ 0x7F]) + small[place + 1 :])
            with contextlib.suppress(ValueError):
                load(path)


def test_scales_that_are_not_finite_and_foreign_files_are_refused(rng, path):
    kind, data = random_blocks(rng, "Q4_K", 40, 256)
    data[39, 3] = 0x7C
    with pytest.raises(ValueError, match="tensor w: its offsets hold NaN or infinity"):
        load(write(path, {"w": (kind, data)}))
    with pytest.raises(ValueError, match="big-endian"):
        load(write(path, {"w": ("F32", np.ones(3, F32))}, endianess=gguf.GGUFEndian.BIG))
    path.write_text("version 1 of a pointer to the real file")
    with pytest.raises(ValueError, match=r"model\.gguf.*magic"):
        load(path)


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_K", "Q6_K", "Q2_K"])
def test_a_stored_field_that_is_cut_retyped_or_lost_is_refused(rng, path, kind):
    arrays = load(write(path, {"w": random_blocks(rng, kind, 3, 512)}))["w"].to_arrays()
    lost = np.zeros(0, bool)
    damaged = [arrays | {"zero_point": lost}]
    for name in "weight", "scale", "offset", "scale_factor", "offset_factor":
        if (array := arrays.get(name, lost)).size:
            other_type = {"f": np.int16, "i": np.uint8, "u": np.int8}[array.dtype.kind]
            changes = array[:, :1], array[:, 0], array[:1, :1], array[0, 0], array.view(other_type), lost
            damaged += [arrays | {name: change} for change in changes]
            damaged.append({key: arrays[key] for key in arrays if key != name})
    if "scale_factor" in arrays:
        damaged.append({key: arrays[key] for key in arrays if not key.endswith("_factor")})
    for broken in damaged:
        with pytest.raises(ValueError, match="stored Linear is inconsistent"):
            Linear.from_arrays(broken)
