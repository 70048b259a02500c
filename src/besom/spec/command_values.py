"""Warnings about values that a command line or a {config} file would not bring to the program as they are."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Number
from typing import Any

from besom.binding.config_files import NATIVE_KINDS
from besom.binding.formatting import EXPANSIONS
from besom.binding.tags import decode, is_opaque, kind_of
from besom.common.errors import brief
from besom.common.trees import flatten, is_within
from besom.space.expansion import Layout
from besom.spec.sweep import Spec

_MAX_OPTIONS = 100  # of a choice
_MAX_CELLS = 1000
_MAX_NAMED = 5


def command_warnings(spec: Spec, layout: Layout) -> Iterator[str]:
    """Yield a warning for each value that the program would probably get wrong."""
    command = spec.program.command
    if command is None or not spec.source.format.is_native:
        return
    styles = {field.path: field.format for field in command.fields}
    values = _values(spec, layout)
    yield from _lost_booleans(spec, styles, [(path, value) for path, value in values if isinstance(value, bool)])
    yield from _misread_booleans(spec, styles, list({path: None for path, value in values if value is False}))
    yield from _none_as_text(spec, styles, list({path: None for path, value in values if value is None}))
    yield from _hydra_mistakes(spec, layout)
    yield from dict.fromkeys(_other_types(spec))


def _values(spec: Spec, layout: Layout) -> list[tuple[str, Any]]:
    """Return the values that some trial has, each with its path."""
    values: list[tuple[str, Any]] = []
    for path, setting in layout.settings():
        distribution = setting.distribution
        if setting.expression:
            values += [(path, cell.fixed[path]) for cell in spec.cells[:_MAX_CELLS] if path in cell.fixed]
        elif distribution is None:
            values.append((path, setting.value))
        elif distribution.size and distribution.size <= _MAX_OPTIONS:
            values += [(path, option) for option in distribution.values()]
    values += [(path, value) for path, value in flatten(spec.base).items() if path not in spec.keys]
    return [leaf for path, value in values for leaf in flatten({path: value}).items()]


def _lost_booleans(spec: Spec, styles: dict[str, str], booleans: list[tuple[str, bool]]) -> Iterator[str]:
    """Warn of the booleans that giving a flag, or leaving it out, does not set."""
    script = spec.script_options
    style = styles.get("flags")
    inverted = {}
    left_out = {}
    unreachable = {}
    for path, value in booleans if style in ("", "argparse") else ():
        option = script.option(path)
        arguments = script.boolean_arguments(path, value)
        if style == "argparse":
            if option and option.stores is not None and arguments is None:
                unreachable[path] = value
        elif option and option.stores is False and option.dest == path.replace("-", "_"):
            inverted[path] = value
        elif not value and arguments != []:
            left_out[path] = value
    if inverted:
        yield (
            f"the program declares {', '.join(list(inverted)[:_MAX_NAMED])} with store_false, so {{flags}} turns true "
            "into false and false into true; write {flags:argparse}, which follows the declaration"
        )
    if lost := list(left_out)[:_MAX_NAMED]:
        yield (
            f"{{flags}} cannot say that {', '.join(lost)} is false: it leaves the flag out, so the program keeps "
            f"its default. If that is true, write {{flags:argparse}}, {{flags:click}} or {{flags:tyro}}, which pass "
            f"--no-{lost[0].rpartition('.')[2]}, or else {{args}}"
        )
    for path, value in unreachable.items():
        yield (
            f"the program seems to have no flag that makes {path} {str(value).lower()}; "
            "declare it with action=argparse.BooleanOptionalAction"
        )


def _misread_booleans(spec: Spec, styles: dict[str, str], false_paths: list[str]) -> Iterator[str]:
    """Warn where the program would take the text "false" for true."""
    script = spec.script_options
    for path in false_paths:
        field = "args" if styles.get("args") == "" else path
        option = script.option(path)
        is_passed = not styles.keys().isdisjoint(("args", path)) or styles.get("flags") == "argparse"
        if (
            is_passed
            and option
            and option.keywords.get("type") == "bool"
            and option.action == "store"
            and not script.uses("click")
        ):
            yield (
                f"the program reads --{path} with type=bool, to which any text is true, false included; "
                "declare it with action=argparse.BooleanOptionalAction, and write {flags:argparse}"
            )
        elif styles.get(field) == "" and script.reads_python_literals:
            yield (
                f"{{{field}}} spells {path} as false, but the program seems to expect Python's False; "
                f"write {{{field}:python}}, or {{{field}:json}} if false is right"
            )
            return


def _none_as_text(spec: Spec, styles: dict[str, str], none_paths: list[str]) -> Iterator[str]:
    """Warn where argparse or click would hand the program "null" or "None" in place of None."""
    script = spec.script_options
    for path in none_paths:
        option = script.option(path)
        field = next((field for field in (path, "args", "flags") if field in styles), None)
        if option is None or field is None or not option.takes_none_for_text:
            continue
        text = "None" if styles[field] in ("python", "tyro") else "null"
        is_default = script.is_none_unless_given(path)
        if (is_default and styles[field] in ("argparse", "click")) or {text, text.lower()} & script.texts:
            continue
        remedy = "write {flags:argparse} or {flags:click}, which leave it out"
        if not is_default:
            remedy = f"make None the option's default, and {remedy}"
        yield f"where {path} is None, the program gets the text {text!r} for {option.flag}; {remedy}"


def _hydra_mistakes(spec: Spec, layout: Layout) -> Iterator[str]:
    assert spec.program.command
    written = [*spec.program.command.words, *spec.keys, *flatten(spec.base)]
    is_application = spec.script_options.uses("hydra") and spec.script_options.uses("main")
    has_own_folder = spec.is_hydra_multirun or any("hydra.run.dir" in word for word in written)
    if spec.passes_overrides and is_application and not has_own_folder:
        yield (
            "Hydra names its output folder after the second in which it starts, so trials may share one; unless its "
            "config names a folder for each, add \"hydra.run.dir='{trial.dir}'\" to the command"
        )
    members = (member for axis in layout.axes.values() for member in axis) if spec.passes_overrides else ()
    groups = {path for member in members for path, each in member.items() if isinstance(each.settings[0].value, str)}
    for group in sorted(groups):
        for path in layout.params:
            if path.startswith(f"{group}."):
                yield f"{path} is left out wherever an axis sets {group}; to pass both, set it in the axis too"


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
