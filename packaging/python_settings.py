"""Prints python/fdkrecon/settings.py, from the schema of the program's table of keys.

Usage: fdkrecon --help schema | python3 packaging/python_settings.py > python/fdkrecon/settings.py
"""

import json
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

HEAD = '''\
# Generated from the table of keys by packaging/python_settings.py; do not edit.
# fmt: off
# ruff: noqa: E501
"""The config's sections, which the functions of fdkrecon take as keyword arguments.

Each is a plain dict. These classes give its keys to editors and type checkers, and their meanings to help().
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

FilePath = str | PathLike[str]
'''

# What only a call from Python can give.
EXTRA_TYPES = {
    "projections.flats": "ArrayLike",
    "projections.darks": "ArrayLike",
    "output": "FilePath",
    "watch": "bool",
}

SIMPLE_TYPES = {"boolean": "bool", "integer": "int", "number": "float", "null": "None", "string": "FilePath"}


class Module:
    def __init__(self) -> None:
        self.classes: list[str] = []
        self.path_keys: dict[str, None] = {}

    def type_of(self, schema: Schema, key: str, description: str) -> str:
        return " | ".join(dict.fromkeys(self.alternatives(schema, key, description)))

    def alternatives(self, schema: Schema, key: str, description: str) -> Iterator[str]:
        if "anyOf" in schema:
            for form in schema["anyOf"]:
                yield from self.alternatives(form, key, description)
        elif "enum" in schema:
            yield f"Literal[{', '.join(map(literal, schema['enum']))}]"
        elif schema["type"] == "object":
            yield self.add_class(schema, key, description)
            yield "Mapping[str, Any]"
        elif schema["type"] == "array":
            items = schema["items"]
            item = self.type_of(items[0] if isinstance(items, list) else items, key, description)
            yield "ArrayLike" if item in ("int", "float", "ArrayLike") else f"Sequence[{item}]"
        else:
            if schema["type"] == "string":
                self.path_keys[key] = None
            yield SIMPLE_TYPES[schema["type"]]

    def add_class(self, schema: Schema, scope: str, description: str) -> str:
        name = scope.rpartition(".")[2].title().replace("_", "") or "Sections"
        text, members = wrapped(description, 4), []
        for leaf, member in schema["properties"].items():
            key = f"{scope}.{leaf}" if scope else leaf
            extra = f"{EXTRA_TYPES[key]} | " if key in EXTRA_TYPES else ""
            members.append(f"    {leaf}: {extra}{self.type_of(member, key, member['description'])}\n")
            default = f" (default: {literal(member['default'])})" if "default" in member else ""
            text += f"\n\n    {leaf}{default}\n{wrapped(member['description'], 8)}"
        self.classes.append(f'\n\nclass {name}(TypedDict, total=False):\n    """{text.lstrip()}\n    """\n\n')
        self.classes += members
        return name


def literal(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def wrapped(text: str, indent: int) -> str:
    return textwrap.indent(textwrap.fill(text, 100 - indent), " " * indent)


def main() -> None:
    module = Module()
    module.add_class(json.load(sys.stdin), "", "All keyword arguments that stand for parts of a config.")
    keys = "".join(f'    "{key}",\n' for key in module.path_keys)
    print(f"{HEAD}\nPATH_KEYS = frozenset({{\n{keys}}})\n{''.join(module.classes)}", end="")


if __name__ == "__main__":
    main()
