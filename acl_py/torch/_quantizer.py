"""The quantizer that transformers' `from_pretrained` calls. Importing this module registers it.

While transformers loads the other tensors, each module that is to be replaced stays where it is, but its weight is set
aside: it is a plain attribute on the meta device, which transformers neither loads nor fills at random.
"""

import ctypes
import re
import sys
from collections.abc import Iterable
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from acl_py.torch import _attention_switch, _survey
from acl_py.torch._choice import Choice, Options, checked_options
from acl_py.torch._handles import Layer
from acl_py.torch._holder import LAYER_PREFIX
from acl_py.torch._install import install_layers
from acl_py.torch._quantize import quantize_, quantized_layer
from acl_py.torch._replace import QUANT_METHOD, forget_ties, pretrained_models

_HAS_TRANSFORMERS_5 = int(transformers.__version__.partition(".")[0]) >= 5


class Config(QuantizationConfigMixin):
    """For `from_pretrained(name, quantization_config=...)`, which then quantizes each layer as it loads it.

    The arguments and the result are those of `quantize_` without a sample.
    """

    def __init__(self, bits: int = 8, skip: str | Iterable[str] = (), include: str | Iterable[str] = ()) -> None:
        self.quant_method: Any = QUANT_METHOD
        self.bits, self.skip, self.include = checked_options(bits, skip, include)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and vars(self) == vars(other)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], return_unused_kwargs: bool = False, **kwargs: Any) -> Any:
        arguments = {name: value for name, value in config_dict.items() if name != "quant_method"}
        return super().from_dict(arguments, return_unused_kwargs, **kwargs)  # type: ignore[no-untyped-call]


def _set_aside(module: nn.Module, attribute: str, dtype: torch.dtype) -> None:
    tensor = torch.empty_like(getattr(module, attribute), dtype=dtype, device="meta")
    tensor._is_hf_initialized = True  # type: ignore[attr-defined]
    if parametrize.is_parametrized(module, attribute):
        parametrize.remove_parametrizations(module, attribute)
    delattr(module, attribute)
    setattr(module, attribute, tensor)


def _return_freed_memory() -> None:
    """glibc keeps the holes that float weights leave between our layers, which would add up to twice the result."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _ignore_as_unexpected(model: Any, names: Iterable[str]) -> None:
    """Keep the arrays and the stand-ins of these modules out of the report of tensors that nothing took."""
    body = f"{model.base_model_prefix}."  # A file from a model without a head lacks this prefix.
    modules = "|".join(re.escape(name.removeprefix(body)) for name in names)
    patterns = rf"\.{re.escape(LAYER_PREFIX)}[a-z_]+$", rf"(^|\.)({modules})(\.table)?\.weight$"
    ignored = model._keys_to_ignore_on_load_unexpected
    kind = set if isinstance(ignored, set) else list  # Earlier releases of version 5 need a list.
    model._keys_to_ignore_on_load_unexpected = kind([*(ignored or ()), *patterns])


class _Quantizer(HfQuantizer):
    quantization_config: Config

    def __init__(self, quantization_config: Config, **kwargs: Any) -> None:
        super().__init__(quantization_config, **kwargs)
        self._layers: dict[str, Layer] = {}  # by the name of the module that each will replace
        self._awaited: dict[str, int] = {}  # the bits of each module whose float weight is yet to come

    @property
    def _options(self) -> Options:
        config = self.quantization_config
        return checked_options(config.bits, config.skip, config.include)

    def validate_environment(self, *args: Any, device_map: Any = None, **kwargs: Any) -> None:
        if not _HAS_TRANSFORMERS_5:
            raise ImportError(f"from_pretrained needs transformers 5 for acl_py, but has {transformers.__version__}")
        if isinstance(device_map, dict) and (others := {str(device) for device in device_map.values()} - {"cpu"}):
            raise ValueError(f"acl_py.torch runs only on the CPU, but device_map has {min(others)}")

    def update_device_map(self, device_map: Any) -> None:
        """All of the model is on the CPU, which is where transformers puts it without a map."""

    def _process_model_before_weight_loading(self, model: Any, checkpoint_files: Any = None, **kwargs: Any) -> None:
        self._take_stored_layers(model, checkpoint_files or [])
        if not self.pre_quantized:
            self._await_float_layers(model)

    def _take_stored_layers(self, model: Any, paths: list[str]) -> None:
        from acl_py.torch import _checkpoints  # It needs transformers 5.

        self._layers, dtypes = _checkpoints.read(model, paths)
        modules = {model.get_submodule(name): name for name in self._layers}
        for pretrained in pretrained_models(model).values():
            forget_ties(pretrained, set(modules))
        is_mixed = len(set(dtypes.values())) > 1  # T5 in float16 keeps some layers in float32.
        for module, name in modules.items():
            dtype = torch.float32 if is_mixed and dtypes.get(name) == torch.float32 else module.weight.dtype
            _set_aside(module, "weight", dtype)
            if self._layers[name]._bias is not None and getattr(module, "bias", None) is not None:
                _set_aside(module, "bias", dtype)
        if self._layers:
            _ignore_as_unexpected(model, self._layers)

    def _await_float_layers(self, model: Any) -> None:
        """Tied weights must be floats until transformers has tied them, so they wait for the end."""
        choice, ties = Choice(model, self._options), model.all_tied_weights_keys
        tied = {model.get_submodule(name.rpartition(".")[0]) for name in (*ties, *ties.values())}
        self._awaited = {name: choice.bits_of(module) for name, module in choice.chosen.items() if module not in tied}

    def param_needs_quantization(self, model: Any, param_name: str, **kwargs: Any) -> bool:
        name, _, attribute = param_name.rpartition(".")
        return attribute == "weight" and name in self._awaited

    def get_quantize_ops(self) -> Any:
        return self

    def convert(self, tensors: dict[str, Any], model: Any, missing_keys: set[str], **kwargs: Any) -> dict[str, Any]:
        """Quantize the weights that have just been read, and return the tensors that transformers should still set."""
        _return_freed_memory()
        left = {}
        for key, value in tensors.items():
            weight: Tensor = value[0] if isinstance(value, list) else value
            name = key.rpartition(".")[0]
            module = model.get_submodule(name)
            if not self.param_needs_quantization(model, key) or weight.shape != module.weight.shape:
                self._awaited.pop(name, None)  # transformers checks the shape of what needs no quantization.
                left[key] = value
                continue
            self._layers[name] = quantized_layer(name, module, weight, self._awaited[name])
            _set_aside(module, "weight", weight.dtype)
            missing_keys.discard(key)
        return left

    def _process_model_after_weight_loading(self, model: Any, **kwargs: Any) -> None:
        layers, self._layers = self._layers, {}
        modules = _survey.modules_of(model)
        biases = {f"{name}.bias": getattr(modules[name], "bias", None) for name in layers if layers[name]._bias is None}
        install_layers(model, layers, biases)
        if not self.pre_quantized:
            quantize_(model, **self._options._asdict())
        elif "attention" in self._options.include:
            _attention_switch.switch_all(model)

    def is_serializable(self, *args: Any, **kwargs: Any) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


register_quantization_config(QUANT_METHOD)(Config)
register_quantizer(QUANT_METHOD)(_Quantizer)
if _HAS_TRANSFORMERS_5:
    from acl_py.torch import _attention  # noqa: F401  (importing it registers it)
