"""Warnings about values that a command line or a {config} file would not bring to the program as they are."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from numbers import Number
from pathlib import Path
from typing import Any

from besom.binding.config_files import NATIVE_KINDS
from besom.binding.spelling import EXPANSIONS
from besom.binding.tags import decode, is_opaque, kind_of
from besom.common.errors import brief
from besom.common.trees import flatten, is_within
from besom.space.expansion import Layout
from besom.spec.sweep import Spec

_LITERAL_PARSERS = {"literal_eval", "eval", "Fire"}


def command_warnings(spec: Spec, layout: Layout) -> Iterator[str]:
    """Yield a warning for each value that the program would probably get wrong."""
    if spec.program.command is None or not spec.source.format.is_native:
        return
    yield from _booleans(spec, layout)
    yield from dict.fromkeys(_other_types(spec))


class _Parser:
    """What the program's own Python files give away about how it reads its arguments."""

    def __init__(self, files: tuple[Path, ...]) -> None:
        self._files = files

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        nodes: list[ast.AST] = []
        for file in self._files:
            if file.suffix == ".py":
                with (
                    suppress(OSError, SyntaxError, ValueError, RecursionError),
                    warnings.catch_warnings(action="ignore"),
                ):
                    nodes += ast.walk(ast.parse(file.read_bytes()))
        return nodes

    def keywords_of(self, path: str) -> dict[str, str]:
        """Those of the call that declares the option, as source text."""
        names = {f"--{path}", f"--{path}".replace("_", "-")}
        for node in self._nodes:
            if isinstance(node, ast.Call) and any(
                isinstance(each, ast.Constant) and each.value in names for each in node.args
            ):
                return {keyword.arg or "": ast.unparse(keyword.value) for keyword in node.keywords}
        return {}

    def is_off_unless_given(self, path: str) -> bool:
        keywords = self.keywords_of(path)
        is_flag = keywords.get("action") == "'store_true'" or keywords.get("is_flag") == "True"
        return is_flag and keywords.get("default", "False") in ("False", "None")

    def takes_any_text_for_true(self, path: str) -> bool:
        keywords = self.keywords_of(path)
        return keywords.get("type") == "bool" and not any(_name(node) == "click" for node in self._nodes)

    @cached_property
    def reads_python_literals(self) -> bool:
        texts = {node.value for node in self._nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        names = {_name(node) for node in self._nodes}
        if not texts.isdisjoint(("true", "false")):
            return False
        is_model_call = {id(node.func) for node in self._nodes if isinstance(node, ast.Call) and not node.args}
        parsers = {_name(node) for node in self._nodes if id(node) not in is_model_call}  # model.eval() is none
        return not texts.isdisjoint(("True", "False")) or bool(parsers & _LITERAL_PARSERS) or "fire" in names


def _name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _false_paths(spec: Spec, layout: Layout) -> list[str]:
    """Where some trial has false."""
    values: list[tuple[str, Any]] = []
    for path, setting in layout.settings():
        law = setting.distribution
        options = list(law.values()) if law and law.size and law.size <= 100 else [setting.value]
        values += [(path, option) for option in options]
        if setting.expression:
            values += [(path, cell.fixed.get(path)) for cell in spec.cells[:1000]]
    values += [(path, value) for path, value in flatten(spec.base).items() if path not in spec.keys]
    leaves = (leaf for path, value in values for leaf in flatten({path: value}).items())
    return list({path: None for path, value in leaves if value is False})


def _booleans(spec: Spec, layout: Layout) -> Iterator[str]:
    assert spec.program.command
    unstyled = {field.path for field in spec.program.command.fields if not field.format}
    parser = _Parser(spec.program.files)
    paths = _false_paths(spec, layout)
    if "flags" in unstyled and (lost := [path for path in paths if not parser.is_off_unless_given(path)]):
        yield (
            f"{{flags}} cannot say that {', '.join(lost[:5])} is false: it leaves the flag out, so the program keeps "
            f"its default. If that is true, write {{flags:argparse}}, {{flags:click}} or {{flags:tyro}}, which pass "
            f"--no-{lost[0].rpartition('.')[2]}, or else {{args}}"
        )
    for path in paths:
        field = "args" if "args" in unstyled else path
        if field not in unstyled:
            continue
        if parser.takes_any_text_for_true(path):
            yield (
                f"the program reads --{path} with type=bool, to which any text is true, false included; "
                "declare it with action=argparse.BooleanOptionalAction, and write {flags:argparse}"
            )
        elif parser.reads_python_literals:
            yield (
                f"{{{field}}} spells {path} as false, but the program seems to expect Python's False; "
                f"write {{{field}:python}}, or {{{field}:json}} if false is right"
            )
            return


def _other_types(spec: Spec) -> Iterator[str]:
    assert spec.program.command
    used = spec.program.command.paths
    takes_all = not used.isdisjoint((*EXPANSIONS, "config"))
    for path, value in spec.given.tags() if spec.given else ():
        if not takes_all and not any(is_within(path, own) for own in used):
            continue
        kind = kind_of(value)
        if is_opaque(value) and kind not in NATIVE_KINDS[spec.config_suffix]:
            given = decode(value, spec.source.objects)
            if not isinstance(given, Number):
                yield (
                    f"{path} holds a {type(given).__name__}, which a command can get only as text, such as "
                    f"{brief(str(given))}; if the program needs the object, sweep a name for it, or sweep a function"
                )
        has_other_keys = kind == "table" and not all(isinstance(key, str) for key, _ in value["pairs"])
        if has_other_keys and "config" in used and kind not in NATIVE_KINDS[spec.config_suffix]:
            yield (
                f"the keys of {path} become text in {{config}}, since {spec.config_suffix[1:].upper()} has no "
                "others; to keep them, make base a YAML file"
            )
