"""Checks a model's config against the settings of a GGUF file, where no tensor's shape would give a mismatch away."""

import math
from typing import Any

from acl_py.gguf._architectures import ARCHITECTURES
from acl_py.gguf._container import Settings, number

_USUAL_ROPE_BASE = 10000.0  # what llama.cpp takes if a file does not say
# The name in a file and in a config of each setting of YaRN, and its value where they give none.
_YARN_SETTINGS = (("yarn_beta_fast", "beta_fast", 32), ("yarn_beta_slow", "beta_slow", 1))


def rope_of(config: Any) -> dict[str, Any]:
    """The settings of the rotary embedding, as transformers 5 holds them."""
    given = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    return {"rope_theta": vars(config).get("rope_theta"), "rope_type": given.get("type", "default"), **given}


def head_size_of(config: Any) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def _check_equal(settings: Settings, name: str, wanted: float, usual: float | None = None) -> None:
    """A file that lacks the setting means the `usual` value. If there is none, it agrees with any."""
    stored = number(settings, name, wanted if usual is None else usual)
    if not math.isclose(stored, wanted, rel_tol=1e-5):
        raise ValueError(f"its {name} is {stored:g}, but the model's config has {wanted:g}")


def _scaling(kind: object, factor: float | None) -> str:
    """Of positions. Llama 3's kind is a tensor instead, and the dynamic kind leaves the trained length alone."""
    if kind in ("none", "default", "llama3", "dynamic") or (kind in ("linear", "yarn") and factor in (None, 0, 1)):
        return "none"
    return f"{kind}" if factor is None else f"{kind} {factor:g}"


def _check_scaling(settings: Settings, architecture: str, config: Any) -> None:
    name, rope = f"{architecture}.rope.scaling", rope_of(config)
    factor = number(settings, f"{name}.factor", number(settings, f"{architecture}.rope.scale_linear"))
    stored = _scaling(settings.get(f"{name}.type", "linear"), factor)
    if stored != (wanted := _scaling(rope["rope_type"], rope.get("factor"))):
        raise ValueError(f"its {name} is {stored}, but the model's config has {wanted}")
    if stored.startswith("yarn"):
        trained_length = rope.get("original_max_position_embeddings") or config.max_position_embeddings
        _check_equal(settings, f"{name}.original_context_length", trained_length)
        for in_file, in_config, usual in _YARN_SETTINGS:
            _check_equal(settings, f"{name}.{in_file}", rope.get(in_config) or usual)


def checked_architecture(settings: Settings, config: Any) -> str:
    architecture = settings.get("general.architecture")
    if architecture not in ARCHITECTURES:
        known = ", ".join(map(repr, ARCHITECTURES))
        raise ValueError(f"its architecture is {architecture!r}, and only {known} can be loaded into a model")
    model_types = ARCHITECTURES[architecture].model_types
    if getattr(config, "model_type", None) not in model_types:
        raise ValueError(f"it needs a model of transformers whose type is {' or '.join(model_types)}")
    if config.hidden_act not in ("silu", "swish"):
        raise ValueError(f"its activation is silu, but the model's config has {config.hidden_act}")
    wanted = {
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.sliding_window": getattr(config, "sliding_window", None) or 0,
        "rope.dimension_count": head_size_of(config),
    }
    for name, value in wanted.items():
        _check_equal(settings, f"{architecture}.{name}", value)
    _check_equal(settings, f"{architecture}.rope.freq_base", rope_of(config)["rope_theta"], _USUAL_ROPE_BASE)
    _check_scaling(settings, architecture, config)
    return str(architecture)
