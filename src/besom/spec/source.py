"""A sweep as it was written, in a file or in Python, with what the command line changes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from besom.binding.encoder import ValueEncoder
from besom.binding.interpolation import Interpolations, without_omegaconf
from besom.binding.shapes import Signature, signature_of
from besom.binding.tags import recorded
from besom.common.errors import InputError, Problems, nearest, reading
from besom.common.paths import typed_path
from besom.common.trees import Tree
from besom.spec.files import read_table

if TYPE_CHECKING:
    from besom.wandb_compat.sweep import WandbSweep

S = TypeVar("S", bound="Source")

_SHAPING_KEYS = ("function", "command", "params")


@dataclass(frozen=True)
class Source:
    table: Tree  # plain values under the keys of a sweep file
    root: Path  # paths are relative to it
    label: str = ""  # names it in messages
    default_name: str = "sweep"
    function: Callable[..., Any] | None = None  # if given in Python
    signature: Signature | None = None
    objects: dict[str, Any] = field(default_factory=dict)  # by the labels that stand for them in `table`
    overrides: dict[str, Any] = field(default_factory=dict)  # by path; text is yet to be parsed
    workdir: Path | None = None  # where trials start, if not in `root`
    bare: bool = False
    wandb: WandbSweep | None = None  # what `table` cannot hold of a W&B sweep
    function_name: str = ""  # taken in the caller's process, since a detached run has another __main__
    tagged: Tree | None = None  # params, axes, base and overrides, with the types that the user gave
    interpolations: tuple[Interpolations, ...] = ()  # of the base

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        file = typed_path(path)
        with reading(str(file)):
            written = read_table(file)
            if not written:
                raise InputError("it is empty; write a `function` or `command`, and [params]")
            # Beside a function or [params], `parameters` alone is more likely a slip.
            if "parameters" in written and ("method" in written or written.keys().isdisjoint(("function", "params"))):
                place = cls({}, file.absolute().parent, str(file), file.stem)
                return cls.from_wandb(read_table(file, yaml_1_1=True), place)
            bare = not any(key in written for key in _SHAPING_KEYS)
            source = cls({}, file.absolute().parent, str(file), file.stem, bare=bare)
            return source.with_keys({"params": written} if bare else written)

    @staticmethod
    def from_wandb(written: Mapping[Any, Any], place: S) -> S:
        """`place` is an empty source that says where the sweep is."""
        from besom.wandb_compat.sweep import read_wandb

        plain = ValueEncoder(text_keys=True)
        wandb, table = read_wandb({str(key): plain(value, str(key)) for key, value in written.items()})
        return replace(place, table=table, objects=plain.labelled, wandb=wandb)

    @classmethod
    def from_python(cls, target: Any, keys: Mapping[str, Any], namespace: Mapping[str, Any]) -> Self:
        source = cls({}, Path.cwd())
        if target is not None:
            if keys.get("function") is not None or keys.get("command") is not None:
                raise InputError("the target is given twice; keep one", "function")
            is_command = isinstance(target, list | tuple) or (isinstance(target, str) and not _is_reference(target))
            keys = {**keys, "command" if is_command else "function": target}
        source = source.with_keys(keys, namespace)
        reference = source.table.get("function")
        if source.function or isinstance(reference, str):
            name = function_name(source.function) if source.function else str(reference)
            return replace(source, default_name=name.rpartition(":")[2].rpartition(".")[2].strip("<>") or "sweep")
        return source

    def with_keys(self, keys: Mapping[Any, Any], namespace: Mapping[str, Any] | None = None) -> Self:
        """With these keys in place of its own. None leaves a key as it is."""
        given = {str(key): value for key, value in keys.items() if value is not None}
        table, function, signature = dict(self.table), self.function, self.signature
        for rivals in (("function", "command"), ("minimize", "maximize")):
            if not given.keys().isdisjoint(rivals):
                table = {key: value for key, value in table.items() if key not in rivals}
        if "function" in given or "command" in given:
            function = signature = None
        if callable(given.get("function")):
            function = given.pop("function")
            problems = Problems()
            with problems.at("function"):
                signature = signature_of(function, namespace)
            problems.raise_any()
        objects = dict(self.objects)
        tagged = dict(self.tagged or {})
        interpolations = list(self.interpolations)
        if "base" in given:
            given["base"], interpolations = without_omegaconf(given["base"])
        for key, value in given.items():
            if key in ("params", "axes", "base"):
                # A base's objects are the same for every trial, so need no lasting name.
                tagged[key] = ValueEncoder(lenient=key == "base", objects=objects).encode_table(value, key)
                table[key] = recorded(tagged[key])
            else:
                plain = ValueEncoder()
                table[key] = plain(value, key)
                objects |= plain.labelled
        return replace(
            self,
            table=table,
            function=function,
            function_name=function_name(function) if function else "",
            signature=signature,
            objects=objects,
            tagged=tagged,
            interpolations=tuple(interpolations),
        )

    def with_flags(self, flags: Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Self:
        """With the flags of `plan` and `run`, whose paths are relative to the shell."""
        flags = dict(flags)
        if flags.get("confirm") in (True, False):  # the switch leaves the file's own numbers as they are
            flags["confirm"] = (flags["confirm"] and not self.table.get("confirm")) or None
        if isinstance(flags.get("function"), str):
            place, colon, name = flags["function"].rpartition(":")
            as_module = Path(place.partition(".")[0])
            if place.endswith(".py"):
                flags["function"] = f"{typed_path(place).absolute()}{colon}{name}"
            elif place and as_module.with_suffix(".py").is_file():
                flags["function"] = f"{as_module.absolute()}.py{colon}{name}"
        source = self.with_keys(flags)
        encoder = ValueEncoder(objects=source.objects)
        changes = {
            path: given if isinstance(given, str) else encoder.encode(given, path)
            for path, given in (overrides or {}).items()
        }
        tagged = dict(source.tagged or {})
        tagged["overrides"] = tagged.get("overrides", {}) | changes
        workdir = Path.cwd() if flags.get("command") is not None else self.workdir
        return replace(source, overrides=self.overrides | recorded(changes), tagged=tagged, workdir=workdir)

    def folder(self) -> Path:
        name = self.table.get("name", self.default_name)
        return self.root / "sweeps" / str(name)

    def missing_target(self) -> InputError:
        remedy = (
            'set function = "train.py:train" or command = "python train.py {args}", or pass --function or --command'
        )
        for key in self.table["params"] if self.bare else ():
            if meant := nearest(key, _SHAPING_KEYS, cutoff=0.75):
                return InputError(f"unknown key; did you mean {meant!r}? If it is a parameter, pass --function", key)
        return InputError(f"nothing says what to run; {remedy}", "function")


def _is_reference(text: str) -> bool:
    place, _, name = text.rpartition(":")
    dotted = all(part.isidentifier() for part in f"{place}.{name}".split("."))
    return dotted or (place.endswith(".py") and name.replace(".", "_").isidentifier())


def function_name(function: Callable[..., Any]) -> str:
    """As "module:name", which is what naming its file would give too."""
    while hasattr(function, "func"):  # a partial
        function = function.func
    named: Any = function if hasattr(function, "__name__") else type(function)
    module = named.__module__ or ""
    if module == "__main__":
        module = Path(getattr(sys.modules["__main__"], "__file__", None) or "main").stem
    return f"{module}:{named.__name__}"
