"""What `include` adds to `quantize_` on real models: speed on one thread, accuracy, and the size of the saved file.

Photographs and speech come from files that you name.
"""

import argparse
import copy
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from interleave import interleave, median_ratio
from model_accuracy import SAMPLE, manual_text
from peers import image_models
from torch import Tensor

import acl_py
import acl_py.torch
from acl_py._config import cpu_name

SPEECH_RATE = 16_000
SPEECH_SECONDS = 4
IMAGENET_MEAN, IMAGENET_DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
LEAST_COSINE, MOST_DIVERGENCE = 0.99, 0.1  # Beyond these our model is broken, and its time means nothing.


def photographs(repository: str, options: argparse.Namespace) -> list[Tensor]:
    """The middle square of each, in the 224 x 224 pixels that the models were trained on."""
    from PIL import Image, ImageOps

    if len(options.photographs) < 2:
        sys.exit(f"{repository} needs two --photographs or more")
    squares = [ImageOps.fit(Image.open(path).convert("RGB"), (224, 224)) for path in options.photographs]
    pixels = (torch.from_numpy(np.array(squares)) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return list(pixels.movedim(-1, 1).contiguous().split(1))


def speech(repository: str, options: argparse.Namespace) -> list[Tensor]:
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    if not options.speech:
        sys.exit(f"{repository} needs --speech")
    recordings = [wavfile.read(path) for path in options.speech]
    sound = np.concatenate([resample_poly(samples / 2**15, SPEECH_RATE, rate) for rate, samples in recordings])
    length = SPEECH_RATE * SPEECH_SECONDS
    clips = [sound[start : start + length] for start in range(0, len(sound) - length + 1, length)]
    extractor: Any = transformers.AutoFeatureExtractor.from_pretrained(repository)
    features = [extractor(clip, sampling_rate=SPEECH_RATE, return_tensors="pt") for clip in clips]
    return [each[extractor.model_input_names[0]].float() for each in features]


def passages(repository: str, options: argparse.Namespace) -> list[Tensor]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(repository)
    texts = [SAMPLE, manual_text(), *manual_text().split(". ")[:20], "Thanks!", "a"]
    return [tokenizer(text, return_tensors="pt", truncation=True, max_length=128).input_ids for text in texts]


class Case(NamedTuple):
    """The first input is the sample. The second is timed, and all but the first measure the accuracy."""

    repository: str
    kind: Any
    inputs: Callable[[str, argparse.Namespace], list[Tensor]]
    run: Callable[[Any, Tensor], Tensor]
    gives_logits: bool = False


CASES = {
    "minilm": Case(
        "sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel, passages, lambda model, x: model(x)[0].mean(1)
    ),
    "resnet": Case(
        "microsoft/resnet-50", transformers.AutoModelForImageClassification, photographs, lambda m, x: m(x)[0], True
    ),
    "dinov2": Case("facebook/dinov2-small", transformers.AutoModel, photographs, lambda model, x: model(x)[1]),
    "wav2vec2": Case(
        "facebook/wav2vec2-base-960h", transformers.AutoModelForCTC, speech, lambda model, x: model(x)[0][0], True
    ),
    "whisper": Case(
        "openai/whisper-tiny", transformers.AutoModel, speech, lambda model, x: model.encoder(x)[0].flatten(1)
    ),
}


def accuracy(case: Case, found: Tensor, true: Tensor) -> tuple[str, bool]:
    """In words, and whether it is sound."""
    if case.gives_logits:
        gap = true.log_softmax(-1) - found.log_softmax(-1)
        divergence = float(torch.linalg.vecdot(true.softmax(-1), gap).mean())
        return f"mean KL {divergence:.4f}", divergence < MOST_DIVERGENCE
    cosine = float(torch.cosine_similarity(found, true).min())
    return f"lowest cosine {cosine:.4f}", cosine > LEAST_COSINE


def saved_megabytes(model: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        acl_py.torch.save(model, Path(folder, "model"))
        return Path(folder, "model").stat().st_size / 1e6


def measure(name: str, options: argparse.Namespace) -> None:
    case = CASES[name]
    sample, *inputs = case.inputs(case.repository, options)
    models = {"float32": case.kind.from_pretrained(case.repository, dtype=torch.float32)}
    for label, include in ("linear layers", ()), ("all", "all"):
        models[label] = copy.deepcopy(models["float32"])
        acl_py.torch.quantize_(models[label], lambda model: case.run(model, sample), include=include)
    forwards: dict[str, Callable[[Tensor], Tensor]] = {label: partial(case.run, each) for label, each in models.items()}
    if options.peers and case.inputs is photographs:
        # Static scales need more than one sample, so the peers are given every image that they are then tested on.
        image_models.prepare(models["float32"], case.run, [sample, *inputs], options.peers / name)
        forwards |= image_models.contestants(options.peers / name)
    results = {label: torch.cat([forward(x) for x in inputs]) for label, forward in forwards.items()}
    times = interleave({label: partial(each, inputs[0]) for label, each in forwards.items()}, options.rounds, False)
    for label, seconds in times.items():
        cells = [f"{1e3 * statistics.median(seconds):.1f} ms", f"{median_ratio(times['float32'], seconds):.2f} ×"]
        closeness, is_sound = accuracy(case, results[label], results["float32"])
        if label in models and not is_sound:
            sys.exit(f"{name}, {label}: the result is wrong, with a {closeness}")
        cells.append(closeness)
        if label in models:
            cells.append(f"{saved_megabytes(models[label]):.1f} MB saved")
        print(f"{name}, {label}: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--photographs", nargs="+", type=Path, default=[], help="image files")
    parser.add_argument("--speech", nargs="+", type=Path, help="16-bit mono WAV files, with 8 seconds or more in all")
    parser.add_argument("--peers", type=Path, help="a folder for the int8 files of ONNX Runtime and OpenVINO")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()}")
    torch.set_num_threads(1)
    with torch.no_grad():
        for name in options.models:
            measure(name, options)


if __name__ == "__main__":
    main()
