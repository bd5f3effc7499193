"""Which modules `quantize_` replaces, and why it leaves the others."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from torch import nn

from acl_py.functions._linear._layer import checked_bits
from acl_py.torch import _convolutions, _survey
from acl_py.torch._modules import Linear

INCLUDABLE = ("attention", "embedding", "conv")
# Packing pads a table's rows to about this many, so a shorter one would hardly shrink. T5 and MPNet keep their
# attention biases in such tables, and look up every pair of tokens.
_SHORT_TABLE = 32
# transformers' name for a table of sines. In Whisper they dwarf the sound that they are added to, so rounding them
# costs five times the error of all its layers together.
_SINES = "embed_positions"


class Options(NamedTuple):
    bits: int
    skip: tuple[str, ...]
    include: tuple[str, ...]


def _strings(name: str, value: str | Iterable[str], meaning: str) -> tuple[str, ...]:
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{name} must hold {meaning}, not {type(item).__name__}")
    return items


def checked_options(bits: int, skip: str | Iterable[str], include: str | Iterable[str]) -> Options:
    kinds = _strings("include", include, "the names of kinds of modules")
    for kind in kinds:
        if kind not in (*INCLUDABLE, "all"):
            raise ValueError(f"include must be 'all' or name some of {', '.join(map(repr, INCLUDABLE))}, not {kind!r}")
    included = tuple(kind for kind in INCLUDABLE if kind in kinds or "all" in kinds)
    return Options(checked_bits(bits), _strings("skip", skip, "the names of modules"), included)


def _skipped(modules: dict[str, Any], patterns: Iterable[str]) -> set[nn.Module]:
    found: set[nn.Module] = set()
    for pattern in patterns:
        matches = {module for name, module in modules.items() if fnmatchcase(f".{name}.", f"*.{pattern}.*")}
        if not matches:
            raise ValueError(f"skip holds {pattern!r}, which matches no name in model.named_modules()")
        found |= matches
    return found


def _adapters(model: nn.Module) -> set[nn.Module]:
    """The modules whose tensors PEFT saves as an adapter. It would not find them in ours."""
    found: set[nn.Module] = set()
    for module in model.modules():
        for name in *getattr(module, "adapter_layer_names", ()), "modules_to_save":
            part = getattr(module, name, None)
            found.update(part.modules() if isinstance(part, nn.Module) else ())
        configs = vars(module).get("peft_config", {}).values()
        if any(getattr(config, "bias", "none") != "none" for config in configs):
            found.update(each for each in module.modules() if getattr(each, "bias", None) is not None)
    return found


def _output_layers(model: Any, layers: list[nn.Module]) -> set[nn.Module]:
    last = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else next(reversed(layers), None)
    return set(last.modules()) if isinstance(last, nn.Module) else set()


class Choice:
    """Each dict but `modules` has a module under its first name alone."""

    def __init__(self, model: nn.Module, options: Options) -> None:
        self.modules = _survey.modules_of(model)
        self._options = options
        self._left_alone = dict.fromkeys(_adapters(model), "it belongs to an adapter")
        self._left_alone |= dict.fromkeys(_skipped(self.modules, options.skip), "skipped")
        named = dict(model.named_modules())
        self.float_layers = {name: module for name, module in named.items() if _survey.is_float_layer(module)}
        convs = {name: module for name, module in named.items() if name and _convolutions.is_float_conv(module)}
        convs = convs if "conv" in options.include else {}
        self.reasons = {name: reason for name in self.float_layers | convs if (reason := self._reason_to_leave(name))}
        self.convs = {name: module for name, module in convs.items() if name not in self.reasons}
        self.layers = {name: module for name, module in self.float_layers.items() if name not in self.reasons}
        # Any of these is replaced if it shares its weight with a replaced layer or with one of `tables`.
        self.embeddings = {
            name: module
            for name, module in named.items()
            if name and _survey.is_plain_embedding(module) and module not in self._left_alone
        }
        self.tables = self._own_tables() if "embedding" in options.include else {}
        linear = [module for module in named.values() if _survey.is_float_layer(module) or isinstance(module, Linear)]
        self._in_8_bits = _output_layers(model, linear) | {*self.tables.values(), *self.convs.values()}

    @property
    def chosen(self) -> dict[str, Any]:
        """The modules that get a layer of their own."""
        return self.layers | self.tables | self.convs

    def bits_of(self, module: nn.Module) -> int:
        return 8 if module in self._in_8_bits else self._options.bits

    def _reason_to_leave(self, name: str) -> str | None:
        module, parent = self.modules[name], self.modules[name.rpartition(".")[0]]
        own_reason = _convolutions.obstacle(module) if _convolutions.is_float_conv(module) else None
        return self._left_alone.get(module) or own_reason or _survey.obstacle(module, parent)

    def _own_tables(self) -> dict[str, Any]:
        """The first embedding of each weight that only embeddings use. Any other user has a table or keeps floats."""
        embeddings = set(self.embeddings.values())
        others = (module for module in self.modules.values() if module not in embeddings)
        taken = {tensor for module in others for tensor in module.parameters(recurse=False)}
        tables = {}
        for name, module in self.embeddings.items():
            is_worth_it = module.num_embeddings > _SHORT_TABLE and not name.endswith(_SINES)
            if is_worth_it and module.weight not in taken and not self._reason_to_leave(name):
                tables[name] = module
                taken.add(module.weight)
        return tables
