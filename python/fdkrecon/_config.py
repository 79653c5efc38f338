"""Turns a call's keyword arguments into a config for the library."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._arrays import Array, failures_of, wants_gradient
from ._errors import Error
from ._library import Role
from .settings import PATH_KEYS

FilePath = str | os.PathLike[str]
Source = FilePath | Mapping[str, Any] | None

_POSE_KEYS = ("geometry.vectors", "geometry.matrices")
_FIELD_ROLES = {"flats": Role.FLATS, "darks": Role.DARKS}


@dataclass
class Config:
    """`sections` is the whole config, or with a `path` what overrides that file. None removes a key."""

    path: bytes | None = None
    sections: dict[str, Any] = field(default_factory=dict)
    arrays: dict[Role, Array] = field(default_factory=dict)

    def text(self) -> bytes:
        return _encode(_without_none(self.sections))

    def settings(self) -> list[bytes]:
        """As --set takes them. Each key of a section is replaced as a whole."""
        values: dict[str, Any] = {}
        for name, section in self.sections.items():
            is_section = isinstance(section, dict)
            values |= (
                {f"{name}.{key}": value for key, value in section.items()} if is_section else {name: section}
            )
        return [
            _encode_text(f"{key}=", "a key") + _encode(_without_none(value)) for key, value in values.items()
        ]


def _encode_text(text: str, name: str) -> bytes:
    with failures_of(name):
        encoded = os.fsencode(text)
        if b"\0" in encoded:
            raise ValueError("it holds a null character")
        return encoded


def encode_path(path: FilePath) -> bytes:
    with failures_of("the path"):
        return _encode_text(os.path.expanduser(os.fsdecode(path)), "the path")


def _encode(value: Any) -> bytes:
    return _encode_text(json.dumps(value, ensure_ascii=False), "a key")


def _without_none(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_none(member) for key, member in value.items() if member is not None}


def _is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _plain(value: Any, key: str) -> Any:
    """The value as JSON holds it. Paths start at the working folder, as everywhere else in Python."""
    if _is_path(value):
        text = os.fsdecode(_encode_text(os.fsdecode(value), key))
        is_path = key in PATH_KEYS and text not in ("", "auto")
        return os.path.join(os.getcwd(), os.path.expanduser(text)) if is_path else text
    if isinstance(value, Mapping):
        return {str(name): _plain(member, f"{key}.{name}") for name, member in value.items()}
    if wants_gradient(value):
        raise Error(f"{key}: a setting has no gradient; detach() the tensor")
    if hasattr(value, "tolist") or hasattr(value, "__array__"):
        value = (value if hasattr(value, "tolist") else np.asarray(value)).tolist()
    if isinstance(value, Iterable):
        items = [_plain(item, key) for item in value]
        return [_flattened(pose) for pose in items] if key in _POSE_KEYS and _is_nested(items) else items
    if isinstance(value, float) and not np.isfinite(value):
        raise Error(f"{key}: found {value}; expected a finite number")
    if value is not None and not isinstance(value, int | float):
        raise Error(f"{key}: found a {type(value).__name__}, which no key takes")
    return value


def _is_nested(poses: list[Any]) -> bool:
    """Whether each pose is a table: a 3x4 matrix, or four vectors."""
    return all(
        isinstance(pose, list) and pose and all(isinstance(row, list) for row in pose) for pose in poses
    )


def _flattened(pose: list[list[Any]]) -> list[Any]:
    return [number for row in pose for number in row]


def _holds_images(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and not _is_path(value[0])
    return getattr(value, "ndim", 0) >= 2


def config_of(source: Source | Array, keywords: Mapping[str, Any]) -> Config:
    """`source` is a file, a config as a mapping, an array of projections, or None."""
    config = Config()
    sections = dict(source) if isinstance(source, Mapping) else {}
    if _is_path(source):
        config.path = encode_path(source)  # type: ignore[arg-type]
    elif isinstance(source, list | tuple) and source and _is_path(source[0]):
        sections = {"projections": {"files": source}}
    elif source is not None and not isinstance(source, Mapping):
        config.arrays[Role.PROJECTIONS] = source
    for name, section in keywords.items():
        section = {"path": section} if name == "output" and _is_path(section) else section
        merges = isinstance(section, Mapping) and isinstance(sections.get(name), Mapping)
        sections[name] = {**sections[name], **section} if merges else section
    projections = sections.get("projections")
    for key, role in _FIELD_ROLES.items():
        if isinstance(projections, Mapping) and _holds_images(images := projections.get(key)):
            config.arrays[role] = images
            projections = sections["projections"] = {**projections, key: None}
    config.sections = {str(name): _plain(section, name) for name, section in sections.items()}
    return config
