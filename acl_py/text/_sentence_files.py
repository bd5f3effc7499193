"""Reads the files in which sentence-transformers says how a model makes an embedding."""

from typing import Any

from acl_py.text._files import Files, read_json
from acl_py.text._heads import Head
from acl_py.text._pooling import POOLINGS
from acl_py.text._safetensors import read_checkpoint
from acl_py.text._settings import Settings, unsupported

# Older files have a switch for each mode. This is the order in which their vectors are joined.
_POOLING_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_DENSE_ACTIVATIONS = {
    "torch.nn.modules.activation.Tanh": "tanh",
    "torch.nn.modules.activation.ReLU": "relu",
    "torch.nn.modules.linear.Identity": "identity",
}
# All but the first are older names.
_TRANSFORMER_FILES = [f"sentence_{name}_config.json" for name in ("bert", "roberta", "distilbert", "xlm-roberta")]
_ON_THE_EMBEDDING = {"module_input_name": "sentence_embedding", "module_output_name": "sentence_embedding"}
_PLAIN_TRANSFORMER: dict[str, Any] = {
    **dict.fromkeys(["query_length", "document_length", "query_expansion", "tokenizer_name_or_path"]),
    **{f"{part}_args": {} for part in ("model", "config", "tokenizer")},
    **{f"{part}_kwargs": {} for part in ("model", "config", "processor", "processing")},
}
_TEXT_IN_AND_STATES_OUT = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}


def _add_dense(head: Head, files: Files) -> None:
    settings = files.settings("config.json")
    settings.require(_ON_THE_EMBEDDING | {"use_residual": False})
    activation = _DENSE_ACTIVATIONS.get(settings.one_of("activation_function", _DENSE_ACTIVATIONS, None), "tanh")
    checkpoint = read_checkpoint(files)
    head.add_layer(checkpoint, "linear", settings.count("out_features"), activation, settings.get("bias", bool, True))


class Recipe:
    """Everything about an embedding but the encoder itself. Without the files, it is the mean of the hidden states."""

    def __init__(self, files: Files) -> None:
        self._listing = files.find("modules.json")
        self._modules = self._read_modules(files)
        self.encoder_files = self._modules[0][1] if self._modules else files
        self.pooling = ["mean"]
        self.pools_the_prompt = True

        name = next(filter(self.encoder_files.alternative, _TRANSFORMER_FILES if self._modules else []), None)
        transformer = self._settings(self.encoder_files, name or _TRANSFORMER_FILES[0])
        transformer.require(_PLAIN_TRANSFORMER)
        task = transformer.one_of("transformer_task", ["feature-extraction", "sequence-classification"], None)
        self.most_tokens: int | None = transformer.count("max_seq_length", None)
        self.lowers_case: bool = transformer.get("do_lower_case", bool, False)
        # A reranker's only module is its classifier.
        if self._modules and not (task == "sequence-classification" and len(self._modules) == 1):
            transformer.require({"modality_config": _TEXT_IN_AND_STATES_OUT, "module_output_name": "token_embeddings"})
            self._read_pooling()

        self._model = self._settings(files, "config_sentence_transformers.json")
        self._model.one_of("model_type", ["SentenceTransformer", "CrossEncoder"], None)
        prompts = self._model.section("prompts")
        self.prompts = {"query": "", "document": ""} | {name: prompts.get(name, str, "") for name in prompts.values}
        default = self._model.get("default_prompt_name", str, None)
        if default is not None and default not in self.prompts:
            raise self._model.damaged("default_prompt_name", "the name of one of its prompts")
        self.default_prompt: str = self.prompts.get(default, "")
        self.is_reranker = self._model.values.get("model_type") == "CrossEncoder"

    def _settings(self, files: Files, name: str) -> Settings:
        """Without modules.json the other files mean nothing."""
        return files.settings(name, optional=True) if self._modules else Settings({}, name)

    def _read_modules(self, files: Files) -> list[tuple[str, Files]]:
        """The class and the files of each."""
        if self._listing is None:
            return []
        entries, modules = read_json(self._listing), []
        if not isinstance(entries, list) or not entries:
            raise ValueError(f"{self._listing} is damaged: it holds no list of modules")
        for position, entry in enumerate(Settings(entry, self._listing) for entry in entries):
            kind = entry.get("type", str)
            allowed = [["Transformer"], ["Pooling"], ["Dense", "Normalize", "Dropout"]][min(position, 2)]
            if not kind.startswith("sentence_transformers.") or kind.rpartition(".")[2] not in allowed:
                raise unsupported(self._listing, f"module {position} is {kind}")
            modules.append((kind.rpartition(".")[2], files.within(entry.get("path", str, ""))))
        return modules

    def _read_pooling(self) -> None:
        if len(self._modules) < 2:
            raise unsupported(self._listing, "it has no Pooling module")
        settings = self._modules[1][1].settings("config.json")
        for key in settings.values:
            if key.startswith("pooling_mode_") and key not in _POOLING_SWITCHES:
                settings.require({key: False})
        switched = [mode for key, mode in _POOLING_SWITCHES.items() if settings.get(key, bool, False)]
        modes = settings.get("pooling_mode", (str, list), switched or "mean")
        self.pooling = [modes] if isinstance(modes, str) else modes
        if not self.pooling or any(mode not in list(POOLINGS) for mode in self.pooling):
            raise unsupported(settings.origin, f"pooling_mode is {modes!r}")
        self.pools_the_prompt = settings.get("include_prompt", bool, True)

    def head(self, width: int) -> Head:
        """What follows the pooling, for hidden states of this width."""
        head = Head(width * len(self.pooling))
        for kind, files in self._modules[2:]:
            if kind == "Dense":
                _add_dense(head, files)
            elif kind == "Normalize":
                if files.alternative("config.json"):
                    files.settings("config.json").require(_ON_THE_EMBEDDING)
                head.add_normalization()
        if "truncate_dim" in self._model:
            head.truncate(self._model.count("truncate_dim"))
        return head
