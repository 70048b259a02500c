"""Reading TOML, YAML and JSON as people save them, within limits."""

from __future__ import annotations

import codecs
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from besom.binding.encoder import MOST_DEPTH, MOST_VALUES
from besom.common.errors import InputError, brief, nearest, reading

MOST_BYTES = {".toml": 4 << 20, ".json": 4 << 20, ".yaml": 1 << 20, ".yml": 1 << 20}

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LOOKALIKES = {
    "[\u201c\u201d\u2018\u2019]": "it has curly quotes; replace them with straight ones",
    "[\u00a0\u2007\u202f\u200b\ufeff]": "it has a non-breaking or invisible space; retype the spaces",
    "[\u2013\u2014\u2212]": "it has a dash that is not a minus sign; retype it",
}
_DEEP_DOTTED_KEY = re.compile(r"""(?m)(?:^|[{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}""")
_TOO_DEEP = f"it is nested over {MOST_DEPTH} levels deep, or holds itself; flatten it"
_LONGEST_NUMBER = 400
_BASE_60 = re.compile(r"[-+]?[1-9][0-9_]{0,20}(:[0-5]?[0-9]){1,20}")
_OLD_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def read_table(path: Path, yaml_1_1: bool = False) -> dict[Any, Any]:
    """Read a TOML, YAML or JSON file that holds a table.

    Args:
        path: The file, whose suffix says how to read it.
        yaml_1_1: Whether yes, no, on, off, 010 and 1:30 mean what they do to PyYAML, and so to most ML code.

    Raises:
        InputError: With the line and a remedy, if it cannot be read.
    """
    with reading(str(path)):
        suffix = path.suffix.lower()
        text = _read_text(path, suffix)
        try:
            if suffix == ".toml":
                table = _toml(text)
            elif suffix == ".json":
                table = _json(text)
            else:
                table = _yaml(text, yaml_1_1)
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        except InputError:
            raise
        except (ValueError, TypeError) as error:  # such as a date with no such day, or a list as a key
            raise InputError(f"cannot be read: {error}") from None
        if not isinstance(table, dict | None):
            raise InputError(f"it must hold keys and their values, not a {type(table).__name__}")
        return table or {}


def _read_text(path: Path, suffix: str) -> str:
    try:
        if path.is_file() and suffix not in MOST_BYTES:
            raise InputError("its name must end in .toml, .yaml, .yml or .json, which says how to read it")
        with path.open("rb") as file:
            data = file.read(max(MOST_BYTES.values()) + 1)
    except FileNotFoundError:
        match = nearest(path.name, (item.name for item in path.parent.glob("*.*")))
        raise InputError("no such file; " + (f"did you mean {match}?" if match else "check the path")) from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot be read ({getattr(error, 'strerror', error)}); name a readable file") from None
    if len(data) > (limit := MOST_BYTES.get(suffix, 1 << 20)):
        raise InputError(f"it is over the limit of {limit >> 20} MB; move data out of it, and pass a path to that")
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save the file as UTF-8", f"line {line}") from None
    if "\0" in text:
        raise InputError("this is not UTF-8 text (it has NUL characters); save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _syntax_error(text: str, line: int, cause: str, remedy: str) -> InputError:
    content = next(iter(text.split("\n")[line - 1 : line]), "")
    remedy = next((advice for pattern, advice in _LOOKALIKES.items() if re.search(pattern, content)), remedy)
    shown = f" in `{content.strip()[:80]}`" if content.strip() else ""
    return InputError(f"{cause}{shown}; {remedy}", f"line {line}")


def _toml(text: str) -> Any:
    if _DEEP_DOTTED_KEY.search(text):  # the parser takes quadratic time over one
        raise InputError(_TOO_DEEP)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", place)) else text.rstrip().count("\n") + 1
        remedies = {
            "Invalid value": 'text needs quotes, booleans are true and false, .5 is 0.5, and None is { expr = "None" }',
            "Cannot": "a key or table is given twice; keep one",
            "Unescaped": "write a pattern or a Windows path in single quotes",
            "Invalid hex": "write a pattern or a Windows path in single quotes",
            "Invalid initial": "a { } table must fit on one line, with no comma at its end",
        }
        remedy = next((advice for start, advice in remedies.items() if cause.startswith(start)), "correct the TOML")
        raise _syntax_error(text, line, cause, remedy) from None


def _json(text: str) -> Any:
    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result:
                raise InputError("it is given twice; keep one", key)
            result[key] = value
        return result

    try:
        return json.loads(text, object_pairs_hook=table) if text.strip() else None
    except json.JSONDecodeError as error:
        remedy = "JSON needs double quotes, and allows no comments and no comma before a closing bracket"
        raise _syntax_error(text, error.lineno, error.msg, remedy) from None


def _yaml(text: str, yaml_1_1: bool) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    reader = YAML(typ="safe", pure=True)
    try:
        node = reader.compose(text)
        if node is None:
            return None
        _measure(node, {}, 0, yaml_1_1)
        return reader.constructor.construct_document(node)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = str(getattr(error, "problem", None) or error).partition("\n")[0][:200]
        remedy = "indent with spaces, not tabs" if "\\t" in cause else "correct the YAML"
        if "duplicate key" in cause:
            cause = cause.partition(" with value")[0]
            remedy = "keep one"
        raise _syntax_error(text, mark.line + 1 if mark else 1, cause, remedy) from None
    except (AssertionError, LookupError, AttributeError, ArithmeticError) as error:  # checks that the parser leaves out
        raise InputError(f"cannot be read ({brief(error)}); remove any %YAML line and !!tags") from None


def _line_of(node: Any) -> str:
    return f"line {node.start_mark.line + 1}"


def _read_as_yaml_1_1(node: Any) -> None:
    """Change a scalar without quotes to what version 1.1 makes of it. 1e-4 stays a number, as users mean it."""
    text = node.value
    sign = -1 if text.startswith("-") else 1
    digits = text.lstrip("+-").replace("_", "")
    if text.lower() in _OLD_BOOLEANS:
        kind = "bool"
        text = _OLD_BOOLEANS[text.lower()]
    elif node.tag.endswith(":int") and re.fullmatch("0[0-7]+", digits):
        kind = "int"
        text = str(sign * int(digits, 8))
    elif node.tag.endswith(":int") and re.fullmatch("0[0-9o]+", digits):
        kind = "str"
    elif _BASE_60.fullmatch(text):
        places = reversed(digits.split(":"))
        kind = "int"
        text = str(sign * sum(int(place) * 60**power for power, place in enumerate(places)))
    else:
        return
    node.tag = f"tag:yaml.org,2002:{kind}"
    node.value = text


def _measure(node: Any, sizes: dict[int, int], depth: int, yaml_1_1: bool) -> int:
    """How many values a YAML node stands for once its aliases are expanded, found without expanding them."""
    if node.id == "scalar":
        if len(node.value) > _LONGEST_NUMBER and node.tag.endswith((":int", ":float")):
            raise InputError("the number is too long; shorten it, or put it in quotes", _line_of(node))
        if yaml_1_1 and not node.style:
            _read_as_yaml_1_1(node)
        return 1
    if depth > MOST_DEPTH:
        raise InputError(_TOO_DEEP, _line_of(node))
    if id(node) not in sizes:
        pairs = node.value if node.id == "mapping" else [(None, item) for item in node.value]
        size = 1 + sum(_measure(value, sizes, depth + 1, yaml_1_1) for _, value in pairs)
        size += sum(_measure(key, sizes, depth + 1, False) - 1 for key, _ in pairs if key)
        if size > MOST_VALUES:
            raise InputError(f"its aliases expand to over {MOST_VALUES:,} values; use fewer", _line_of(node))
        sizes[id(node)] = size
    return sizes[id(node)]
