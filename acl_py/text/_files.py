"""Finds a model's files, in a folder or on the Hugging Face hub."""

import copy
import json
import os
import re
import warnings
from pathlib import Path, PurePosixPath
from typing import Any

from acl_py.text._extra import library
from acl_py.text._settings import Settings, unsupported

Source = str | os.PathLike[str]
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def checked_path(name: str, source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"{name} must be a name on the Hugging Face hub or a path, not {type(source).__name__}")
    return Path(source).expanduser()


class _Unreachable(FileNotFoundError):
    """The hub did not answer, and its cache does not say whether the file exists."""


class Files:
    """The files of the model in a folder."""

    def __init__(self, location: Path | str) -> None:
        self._location = location
        self._folder = ""

    def __str__(self) -> str:
        return f"{self._location}/{self._folder}".removesuffix("/")

    def within(self, folder: str) -> "Files":
        """The files of one of its own folders, or all of them if the name is empty."""
        inner = copy.copy(self)
        inner._folder += folder and folder.removesuffix("/") + "/"
        return inner

    def _fetch(self, name: str) -> Path | None:
        path = Path(self._location, name)
        return path if os.path.lexists(path) else None

    def _look_for(self, name: str) -> Path | None:
        name = self._folder + name
        # Some names come from the model's own files, which may not reach out of its folder.
        if not re.fullmatch(r"[^/\\:\0][^\\:\0]*", name) or ".." in PurePosixPath(name).parts:
            raise ValueError(f"{self._location} refers to {name!r}, which is not the name of a file within it")
        return self._fetch(name)

    def path(self, name: str) -> Path:
        path = self._look_for(name)
        if path is None:
            raise FileNotFoundError(f"{self} has no {name}")
        return path

    def find(self, name: str) -> Path | None:
        """None if the model has no such file."""
        try:
            return self._look_for(name)
        except _Unreachable:
            if not library("huggingface_hub.constants").HF_HUB_OFFLINE:
                raise
        warnings.warn(f"{name} of {self} is not in the offline cache, so the model is taken to have none", stacklevel=2)
        return None

    def alternative(self, name: str) -> Path | None:
        """For a file that has a substitute, so that there is no need to be sure of its absence."""
        try:
            return self._look_for(name)
        except _Unreachable:
            return None

    def settings(self, name: str, *, optional: bool = False) -> Settings:
        path = self.find(name) if optional else self.path(name)
        return Settings({}, f"{self}/{name}") if path is None else Settings(read_json(path), path)

    def config(self) -> Settings:
        """config.json, of a model that needs nothing but its architecture and its float weights."""
        config = self.settings("config.json")
        config.require({"quantization_config": None, "quantization": None})
        if any(key.startswith("AutoModel") for key in config.get("auto_map", dict, {})):
            raise unsupported(config.origin, "auto_map names modelling code of its own")
        if adapter := self.alternative("adapter_config.json"):
            raise unsupported(adapter, "it adds an adapter to the weights")
        return config


class HubFiles(Files):
    """Only the files that are asked for are downloaded, and all from one commit."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._commit: str | None = None

    def _fetch(self, name: str) -> Path | None:
        hub, errors, model = library("huggingface_hub"), library("huggingface_hub.errors"), self._location
        if self._commit is not None:
            known = hub.try_to_load_from_cache(model, name, revision=self._commit)
            if known is not None:
                return Path(known) if isinstance(known, str) else None
        try:
            path = Path(hub.hf_hub_download(model, name, revision=self._commit))
        except errors.LocalEntryNotFoundError as error:
            # A mirror of the hub may answer with a plain 404, which the client takes for a failure to connect.
            if isinstance(error.__cause__, errors.HfHubHTTPError) and error.__cause__.response.status_code == 404:
                return None
            raise _Unreachable(
                f"{model} is no folder, and its {name} is neither in the cache nor to be had from the Hugging Face "
                f"hub: {error.__cause__ or error}"
            ) from error
        except errors.EntryNotFoundError:
            return None
        except errors.HfHubHTTPError as error:
            raise FileNotFoundError(
                f"{model} is no folder, and the Hugging Face hub refuses {name}: {error}"
            ) from error
        self._commit = path.parents[name.count("/")].name
        return path


def files_of(name: str, source: Source) -> Files:
    """`name` is the argument's."""
    path = checked_path(name, source)
    if source != "" and path.is_dir():
        return Files(path)
    if path.is_file():
        raise ValueError(f"{name} must be a model's folder, but {path} is a file")
    if isinstance(source, str) and _HUB_NAME.fullmatch(source):
        return HubFiles(source)
    raise FileNotFoundError(f"{name} is {str(source)!r}, which is neither a folder nor a name on the Hugging Face hub")
