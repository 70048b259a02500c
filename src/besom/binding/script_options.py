"""How a command's Python script declares its options, read from its syntax."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_MAX_FILES = 50
_LITERAL_PARSERS = {"literal_eval", "eval", "Fire"}
_PLAIN_TYPES = ("str", "int", "float", "Path", "pathlib.Path")


@dataclass(frozen=True)
class Option:
    """One call that declares an option, such as argparse's `add_argument`.

    Attributes:
        flag: Its first long name, with the hyphens.
        keywords: The call's keywords, as source text.
    """

    flag: str
    keywords: dict[str, str]

    @property
    def dest(self) -> str:
        """The attribute that argparse stores it in."""
        return self.keywords.get("dest", self.flag[2:].replace("-", "_")).strip("'")

    @property
    def action(self) -> str:
        """The last name of its action, such as "store_true" or "BooleanOptionalAction"."""
        if self.keywords.get("is_flag") == "True":  # click's
            return "store_true"
        return self.keywords.get("action", "store").strip("'").rpartition(".")[2]

    @property
    def stores(self) -> bool | None:
        """The boolean that giving a bare flag stores, or None if it is no such flag."""
        return {"store_true": True, "store_false": False}.get(self.action)

    @property
    def default(self) -> str:
        """Its value when it is left out, as source text."""
        return self.keywords.get("default", "None" if self.stores is None else str(not self.stores))

    @property
    def takes_none_for_text(self) -> bool:
        """Whether no argument gives None, since it is read as plain text or as a number."""
        return self.keywords.get("type", "str") in _PLAIN_TYPES


class ScriptOptions:
    """What a command's Python files, and the modules beside them that they import, show of how they read arguments.

    Args:
        files: The files that the command names.
    """

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self._files = [file for file in files if file.suffix == ".py"]

    @cached_property
    def _own_nodes(self) -> list[ast.AST]:
        return [node for file in self._files for node in _nodes_of(file)]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        """Those of the files, and then of the modules that they import."""
        folders = dict.fromkeys(file.parent for file in self._files)
        modules = (module.replace(".", "/") + ".py" for module in _imports(self._own_nodes))
        files = dict.fromkeys(folder / module for module in modules for folder in folders)
        imported = [file for file in files if file.is_file() and file not in self._files]
        return [*self._own_nodes, *(node for file in imported[:_MAX_FILES] for node in _nodes_of(file))]

    @cached_property
    def _options(self) -> list[tuple[list[str], Option]]:
        """Each with all its long names."""
        found = []
        for node in self._nodes:
            if isinstance(node, ast.Call) and _last_name(node.func) in ("add_argument", "option"):
                texts = [each.value for each in node.args if isinstance(each, ast.Constant)]
                flags = [text for text in texts if isinstance(text, str) and text.startswith("--")]
                keywords = {keyword.arg or "": ast.unparse(keyword.value) for keyword in node.keywords}
                if flags:
                    found.append((flags, Option(flags[0], keywords)))
        return found

    def option(self, path: str) -> Option | None:
        """Return the option that is named after a parameter, with underscores or with hyphens."""
        for name in (f"--{path}", f"--{path}".replace("_", "-")):
            for flags, option in self._options:
                if name in flags:
                    return Option(name, {"dest": repr(option.dest), **option.keywords})
        return None

    def boolean_arguments(self, path: str, value: bool) -> list[str] | None:
        """Return the `store_true` or `store_false` flag that sets a boolean: [] if it needs none, None if none does."""
        dest = path.replace("-", "_")
        flags = [option for _, option in self._options if option.dest == dest and option.stores is not None]
        for option in flags:
            if option.stores is value:
                return [option.flag]
        if flags:
            is_default = flags[0].default == str(value) or (flags[0].default == "None" and not value)
            return [] if is_default and not self._sets_default(dest) else None
        # A flag that is named after the parameter and stores elsewhere, such as --no-cuda, is given or not.
        named = self.option(path)
        if named and named.stores is not None:
            return [named.flag] if value else []
        return None

    def is_none_unless_given(self, path: str) -> bool:
        """Return whether leaving a parameter's option out gives None."""
        option = self.option(path)
        if option is None or option.keywords.get("required") == "True":
            return False
        return option.default == "None" and not self._sets_default(option.dest)

    def _sets_default(self, dest: str) -> bool:
        calls = (node for node in self._nodes if isinstance(node, ast.Call) and _last_name(node.func) == "set_defaults")
        return any(keyword.arg in (dest, None) for call in calls for keyword in call.keywords)

    @cached_property
    def optional_booleans(self) -> set[str]:
        """The fields and arguments that are annotated as a bool or None, wherever a name is annotated so."""
        optional: set[str] = set()
        plain: set[str] = set()
        for node in self._nodes:
            if isinstance(node, ast.AnnAssign | ast.arg) and node.annotation:
                name = node.arg if isinstance(node, ast.arg) else ast.unparse(node.target)
                words = {_last_name(part) or ast.unparse(part) for part in ast.walk(node.annotation)}
                if "bool" in words:
                    (plain if words.isdisjoint(("None", "Optional")) else optional).add(name)
        return optional - plain

    def uses(self, name: str) -> bool:
        """Return whether the command's own files mention a name, or import a module of that name."""
        imported = (module.partition(".")[0] for module in _imports(self._own_nodes))
        return name in imported or any(_last_name(node) == name for node in self._own_nodes)

    @cached_property
    def texts(self) -> set[str]:
        """The texts that stand in the command's own files."""
        constants = (node.value for node in self._own_nodes if isinstance(node, ast.Constant))
        return {value for value in constants if isinstance(value, str)}

    @cached_property
    def reads_python_literals(self) -> bool:
        """Whether it seems to expect True and False, as Python writes them."""
        if not self.texts.isdisjoint(("true", "false")):
            return False
        nodes = self._own_nodes
        bare_calls = {node.func for node in nodes if isinstance(node, ast.Call) and not node.args}
        parsers = {_last_name(node) for node in nodes if node not in bare_calls}  # model.eval() is none
        return not self.texts.isdisjoint(("True", "False")) or bool(parsers & _LITERAL_PARSERS) or self.uses("fire")


def _nodes_of(file: Path) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):  # running it will say so
        return []


def _imports(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
