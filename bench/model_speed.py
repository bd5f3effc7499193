"""SmolLM2-135M through acl_py.torch: tokens a second, the cost of a call, and loading."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from interleave import interleave, median_ratio
from peers import llama_cpp
from transformers import AutoConfig, AutoModelForCausalLM

import acl_py
import acl_py.torch
from acl_py._config import cpu_name

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, NEW_TOKENS = torch.arange(1000, 1128)[None], 8


def build(dtype: torch.dtype, quantized: bool) -> Any:
    model = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=dtype)
    if quantized:
        acl_py.torch.quantize_(model, PROMPT[:, :30])
    return model


def read_prompt(model: Any) -> Any:
    return model(PROMPT, logits_to_keep=1)


def generate(model: Any, output: Any) -> None:
    """Greedy steps from the prompt's cache, which is left as it was."""
    cache = output.past_key_values
    for _ in range(NEW_TOKENS):
        output = model(output.logits[:, -1].argmax(-1, keepdim=True), past_key_values=cache)
    cache.crop(-NEW_TOKENS)


def run_llama_cpp(peer: llama_cpp.Model, phase: str) -> Any:
    """Generation follows on from the last prompt."""
    tokens = PROMPT[0].int().numpy()
    peer.forget_from(0 if phase == "prompt" else len(tokens))
    logits = peer.read(tokens if phase == "prompt" else tokens[-1:])
    for _ in range(0 if phase == "prompt" else NEW_TOKENS - 1):
        logits = peer.read(logits.argmax(1).astype(np.int32))
    return logits


def our_share(model: Any, run: Any) -> float:
    """Of the time, inside the quantized modules."""
    stamps: list[float] = []
    layers = [module for module in model.modules() if isinstance(module, acl_py.torch.Linear)]

    def timed(layer: Any, x: torch.Tensor) -> Any:
        start = time.perf_counter()
        result = type(layer).forward(layer, x)
        stamps.append(time.perf_counter() - start)
        return result

    for layer in layers:
        vars(layer)["forward"] = partial(timed, layer)
    start = time.perf_counter()
    run()
    share = sum(stamps) / (time.perf_counter() - start)
    for layer in layers:
        del layer.forward
    return share


def tokens(options: argparse.Namespace) -> None:
    models = {name: build(getattr(torch, name), False) for name in options.floats}
    models |= {f"acl_py in {name}": build(getattr(torch, name), True) for name in options.floats}
    outputs = {name: read_prompt(model) for name, model in models.items()}
    true = outputs[options.floats[0]].logits.float().softmax(-1)
    if any((output.logits.float().softmax(-1) - true).abs().sum() > 0.3 for output in outputs.values()):
        sys.exit("the models disagree")
    files = options.llama_cpp[1:]
    peers = {f"llama.cpp {file.stem}": llama_cpp.Model(options.llama_cpp[0], file) for file in files}
    for threads in options.threads:
        for peer in peers.values():
            peer.set_threads(threads)
        torch.set_num_threads(threads)
        acl_py.set_num_threads(threads)
        for phase, count in ("prompt", PROMPT.numel()), ("generation", NEW_TOKENS):
            runs = {
                name: partial(read_prompt, model) if phase == "prompt" else partial(generate, model, outputs[name])
                for name, model in models.items()
            }
            runs |= {name: partial(run_llama_cpp, peer, phase) for name, peer in peers.items()}
            times = interleave(runs, options.rounds, threads > 1)
            for name, seconds in times.items():
                line = f"{threads} threads, {phase}, {name}: {count / statistics.median(seconds):.1f} tokens/s, "
                line += f"{median_ratio(times[options.floats[0]], seconds):.2f} × {options.floats[0]}"
                print(line + (f", {our_share(models[name], runs[name]):.0%} ours" if "acl_py" in name else ""))


def call(options: argparse.Namespace) -> None:
    layer, x = acl_py.Linear(torch.ones(64, 64)), torch.ones(1, 1, 64)
    module = acl_py.torch.Linear(layer)
    if not torch.allclose(module(x), 64 * x):
        sys.exit("the result is wrong")
    runs = {"NumPy": partial(layer, x.numpy()), "module": partial(module, x)}
    times = interleave({**runs, "nn.Identity": partial(torch.nn.Identity(), x)}, 41, False)
    print(", ".join(f"{name} {1e6 * statistics.median(seconds):.1f} µs" for name, seconds in times.items()))


def _private_bytes() -> int:
    """Resident memory apart from mapped files, on Linux."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])


def _with_peak(work: Callable[[], object]) -> tuple[Any, float, int]:
    """Its result, its seconds, and the most memory that it added."""
    sizes, start = [_private_bytes()], time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(lambda: (work(), time.perf_counter() - start))
        while wait([working], timeout=0.002).not_done:
            sizes.append(_private_bytes())
    return *working.result(), max(*sizes, _private_bytes()) - sizes[0]


def config(options: argparse.Namespace) -> None:
    """Quantizing while loading, and saving the result. The checkpoint is bfloat16, so each float32 weight is a copy."""
    settings = AutoConfig.from_pretrained(REPOSITORY)
    with torch.device("meta"):
        largest = max(tensor.numel() * 4 for tensor in AutoModelForCausalLM.from_config(settings).parameters())
    read = partial(AutoModelForCausalLM.from_pretrained, REPOSITORY, dtype=torch.float32)
    model, _, peak = _with_peak(partial(read, quantization_config=acl_py.torch.Config()))
    result = model.get_memory_footprint()
    print(f"the result has {result / 1e6:.0f} MB, and its largest layer had {largest / 1e6:.0f} MB in float")
    print(f"Config: a peak of {peak / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory() as folder:
        print(f"save: a peak of {_with_peak(partial(acl_py.torch.save, model, Path(folder, 'model')))[2] / 1e6:.0f} MB")


def load(options: argparse.Namespace) -> None:
    """It measures in a new process, whose heap holds no freed weights."""
    if not options.file:
        with tempfile.TemporaryDirectory() as folder:
            acl_py.torch.save(build(torch.bfloat16, True), f"{folder}/model")
            subprocess.run([sys.executable, __file__, "load", "--file", f"{folder}/model"], check=True)
        return
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(REPOSITORY))
    _, seconds, peak = _with_peak(partial(acl_py.torch.load, model, options.file))
    size = Path(options.file).stat().st_size
    print(f"loading {size / 1e6:.0f} MB: {seconds:.2f} s, {peak / size:.2f} × the file in memory")


def main() -> None:
    parts = {part.__name__: part for part in (tokens, call, load, config)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--floats", nargs="+", default=["float32", "bfloat16"], help="the first is the baseline")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--llama-cpp", nargs="+", type=Path, default=[], help="a native libllama, then GGUF files")
    parser.add_argument("--file", help="for load: a saved SmolLM2")
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()}")
    with torch.inference_mode():
        parts[options.part](options)


if __name__ == "__main__":
    main()
