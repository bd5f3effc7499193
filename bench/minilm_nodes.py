"""The MatMulInteger nodes of a quantized all-MiniLM-L6-v2, in acl_py and in ONNX Runtime.

The model runs once on real sentences to record what each node is given. Both libraries then multiply those
inputs with weights packed ahead, into results allocated ahead. Any difference between them is a failure.
"""

import argparse
import sys
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from interleave import interleave, median_ratio
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from tokenizers import Tokenizer

import acl_py
from acl_py._config import cpu_name

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
NODE_COUNT = 36
SENTENCES = [
    "The ferry to the island does not sail when the wind is above force seven.",
    "Fold the egg whites in gently, or the sponge will come out flat.",
    "Interest rates were left unchanged for the third month running, the bank said.",
    "Why does my laptop lose its network connection every time it wakes up?",
    "Glaciers carved these valleys some twenty thousand years ago.",
    "She moved her bishop, stopped the clock, and offered a draw.",
    "Take one tablet twice a day with food, and finish the whole course.",
    "The tenant shall give the landlord two months' notice in writing.",
]
TURN_SECONDS = 0.06


class Node(NamedTuple):
    name: str
    a: NDArray[Any]
    b: NDArray[Any]
    a_zero_point: NDArray[Any]
    b_zero_point: NDArray[Any]

    def new_result(self) -> NDArray[np.int32]:
        return np.zeros((*self.a.shape[:-1], self.b.shape[1]), np.int32)


class Contestant(NamedTuple):
    run: Callable[[], object]
    results: list[NDArray[np.int32]]


def open_session(model: onnx.ModelProto, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def record_nodes() -> list[Node]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(SENTENCES)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feed = {name: np.array([getattr(one, field) for one in encodings], np.int64) for name, field in fields.items()}

    model = onnx.load(hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"))
    nodes = [node for node in model.graph.node if node.op_type == "MatMulInteger"]
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    computed = sorted({name for node in nodes for name in node.input} - values.keys())
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in computed)
    values.update(zip(computed, open_session(model, 1).run(computed, feed), strict=True))
    return [Node(node.name, *(values[name] for name in node.input)) for node in nodes]


def in_acl_py(nodes: list[Node], threads: int) -> Contestant:
    results = [node.new_result() for node in nodes]
    weights = [acl_py.pack(node.b) for node in nodes]

    def run() -> None:
        for node, b, out in zip(nodes, weights, results, strict=True):
            acl_py.matmul(
                node.a, b, a_zero_point=node.a_zero_point, b_zero_point=node.b_zero_point, out=out, threads=threads
            )

    return Contestant(run, results)


def in_onnx_runtime(nodes: list[Node], threads: int) -> Contestant:
    """One graph holds all the nodes. Their weights are initializers, which ONNX Runtime packs as it loads them."""
    graph = helper.make_graph([], "nodes", [], [])
    inputs: dict[str, NDArray[Any]] = {}
    outputs: dict[str, NDArray[Any]] = {}
    for node in nodes:
        a, b, a_zero_point, b_zero_point, out = (f"{node.name}/{part}" for part in (*Node._fields[1:], "out"))
        graph.node.append(helper.make_node("MatMulInteger", [a, b, a_zero_point, b_zero_point], [out]))
        graph.initializer.append(numpy_helper.from_array(node.b, b))
        graph.initializer.append(numpy_helper.from_array(node.b_zero_point, b_zero_point))
        inputs |= {a: node.a, a_zero_point: node.a_zero_point}
        outputs[out] = node.new_result()
    for declared, arrays in (graph.input, inputs), (graph.output, outputs):
        for name, array in arrays.items():
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            declared.append(helper.make_tensor_value_info(name, element, array.shape))

    session = open_session(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), threads)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return Contestant(lambda: session.run_with_iobinding(binding), list(outputs.values()))


def compare(label: str, nodes: list[Node], threads: int, rounds: int) -> None:
    ours, theirs = in_acl_py(nodes, threads), in_onnx_runtime(nodes, threads)
    times = interleave({"ours": ours.run, "theirs": theirs.run}, rounds, threads > 1, TURN_SECONDS)
    for node, result, expected in zip(nodes, ours.results, theirs.results, strict=True):
        if not (expected.any() and np.array_equal(result, expected)):
            sys.exit(f"{node.name}: {np.count_nonzero(result != expected)} values differ, or none was written")
    our_ms, their_ms = 1e3 * median(times["ours"]), 1e3 * median(times["theirs"])
    speed = median_ratio(times["theirs"], times["ours"])
    print(f"{label:<14}{len(nodes):>6}{threads:>9}{our_ms:>10.2f} ms{their_ms:>12.2f} ms{speed:>8.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, acl_py.get_num_threads()}))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--threads and --rounds must be positive")

    nodes = record_nodes()
    if len(nodes) != NODE_COUNT:
        sys.exit(f"expected {NODE_COUNT} MatMulInteger nodes in {REPOSITORY}, but found {len(nodes)}")
    groups: dict[str, list[Node]] = {}
    for node in nodes:
        k, n = node.b.shape
        groups.setdefault(f"{node.a.size // k}x{n}x{k}", []).append(node)

    print(f"acl_py {acl_py.__version__} ({acl_py.current_isa()}), ONNX Runtime {onnxruntime.__version__}, {cpu_name()}")
    print(f"{'MxNxK':<14}{'nodes':>6}{'threads':>9}{'acl_py':>13}{'ONNX Runtime':>15}{'speed':>9}")
    for threads in options.threads:
        for label, group in (groups | {"all": nodes}).items():
            compare(label, group, threads, options.rounds)
    print(f"All {len(nodes)} results are equal. Speed is the median over rounds of ONNX Runtime's time over acl_py's.")


if __name__ == "__main__":
    main()
