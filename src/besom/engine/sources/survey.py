"""The files that a sweep's trials read as code or configuration, as far as their text shows."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import islice
from pathlib import Path

from besom.engine.sources.functions import Fingerprint
from besom.engine.sources.places import (
    CODE,
    CONFIGS,
    SCRIPTS,
    is_installed,
    names_a_config,
    names_an_output,
    words_in,
    words_of_values,
)
from besom.engine.sources.python import ANY, read_python
from besom.spec.program import INTERPRETER
from besom.spec.sweep import Spec

LARGEST_HASHED = 10 << 20
# Bytecode differs between releases of Python, so only hashes made by the same one are compared.
OWN_FUNCTION = f"<function, {sys.implementation.cache_tag}>"
WHOLE_FUNCTION = f"<function and what it uses, {sys.implementation.cache_tag}>"
_LARGEST_SEARCHED = 200_000  # for the names of other files
_MOST_FILES = 1000
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}")
_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)+")
_CONFIG_OPTION = re.compile(r"--?(config|conf|cfg|settings|flagfile)([-_]?file)?")
_FOLDER_OPTIONS = ("--config-path", "--config-dir", "-cp", "-cd")  # Hydra's


@dataclass
class Survey:
    hashes: dict[str, str] = field(default_factory=dict)  # by path from the working directory
    named_by: dict[str, list[str]] = field(default_factory=dict)
    code: list[Path] = field(default_factory=list)


def survey(spec: Spec, targets: Sequence[Path], sweep_dir: Path, function: Fingerprint | None) -> Survey:
    """`targets` are the files that the target is known to be in."""
    surveyor = _Surveyor(spec, sweep_dir)
    if spec.program.command:
        surveyor.add_command(spec.program.command.words)
    elif function:
        surveyor.add_function(function)
    else:
        surveyor.add_reference(spec.program.reference, targets)
    surveyor.add_values()
    return surveyor.finish()


class _Surveyor:
    def __init__(self, spec: Spec, sweep_dir: Path) -> None:
        self._spec = spec
        self._workdir = spec.workdir
        self._sweep_dir = sweep_dir
        self._found = Survey()
        # The values in the sweep's file and in its base are part of each trial's identity.
        base = spec.settings.base
        own = [Path(spec.source.label), *([spec.source.root / base] if isinstance(base, str) else [])]
        self._left_out = {os.path.realpath(file) for file in own}
        listed = spec.settings.env.get("PYTHONPATH", os.environ.get("PYTHONPATH", "")).split(os.pathsep)
        folders = [self._workdir / folder for folder in (".", *listed, "src")]
        folders += [spec.source.root, *(Path(folder).absolute() for folder in sys.path if isinstance(folder, str))]
        self._import_folders = dict.fromkeys(folder for folder in folders if not is_installed(folder))
        trees: list[object] = [spec.base, spec.source.overrides, spec.settings.params, spec.settings.axes]
        trees += [spec.source.wandb.written if spec.source.wandb else {}, [cell.label for cell in spec.cells[:1000]]]
        self._values = dict.fromkeys(words_of_values(trees))
        # Each file with the value that leads to it, or None if every trial reads it.
        self._pending: list[tuple[Path, str | None, Collection[str] | None]] = []
        self._reached: dict[Path, set[str | None]] = {}
        self._modules: dict[tuple[Path, str], list[Path]] = {}

    def add_command(self, words: Sequence[str]) -> None:
        program = self._workdir / words[0]
        if "/" in words[0] and not INTERPRETER.fullmatch(program.name):
            self.add_script(program)
        self._add_arguments([part for word in words for part in _arguments_in(word)], self._workdir, None)

    def add_reference(self, reference: str, files: Sequence[Path]) -> None:
        place, _, name = reference.rpartition(":")
        for file in files:
            self.add_script(file, [name.partition(".")[0]])
        if not place.endswith(".py"):  # the function may be defined in another module than the one named
            self._add_module(place, self._import_folders, None)

    def add_function(self, function: Fingerprint) -> None:
        self._found.hashes[WHOLE_FUNCTION] = function.whole
        if function.own:
            self._found.hashes[OWN_FUNCTION] = function.own
        for file in sorted(function.files):
            self.add_script(file, function.names)
        for module in function.modules:
            self._add_module(module, self._import_folders, None)
        for text in function.texts:
            self._add_word(text, self._workdir, None)

    def add_script(self, file: Path, entries: Collection[str] | None = None, value: str | None = None) -> None:
        self._pending.append((Path(os.path.abspath(file)), value, entries))

    def add_values(self) -> None:
        for word in self._values:
            self._add_word(word, self._workdir, word)
        for word in words_of_values([self._spec.settings.env, list(self._spec.source.objects.values())]):
            self._add_word(word, self._workdir, None)

    def finish(self) -> Survey:
        for file, value, entries in self._pending:  # which grows meanwhile
            values = self._reached.get(file, set())
            if value in values or None in values or not self._is_users(file):
                continue
            if values or len(self._reached) < _MOST_FILES:
                self._reached[file] = values | {value}
                with suppress(OSError):
                    self._read(file, value, entries)
        for file, values in self._reached.items():
            if None not in values:
                self._found.named_by[self._name(file)] = sorted(filter(None, values))
            if file.suffix.lower() not in CONFIGS:
                self._found.code.append(file)
        self._found.hashes = dict(sorted(self._found.hashes.items()))
        return self._found

    def _name(self, file: Path) -> str:
        return os.path.relpath(file, self._workdir)

    def _is_users(self, file: Path) -> bool:
        real = os.path.realpath(file)
        if real in self._left_out or Path(real).is_relative_to(self._sweep_dir / "trials"):
            return False
        return os.path.isfile(real) and not is_installed(real)

    def _read(self, file: Path, value: str | None, entries: Collection[str] | None) -> None:
        size = file.stat().st_size
        content = file.read_bytes() if size < LARGEST_HASHED else b"%d" % size
        suffix = file.suffix.lower()
        if suffix == ".py" or re.match(rb"#!.*python", content):
            content = self._read_python(file, content, value, entries)
        elif size < _LARGEST_SEARCHED and b"\0" not in content:
            text = re.sub(r"(?m)^\s*#.*", "", os.fsdecode(content))
            self._add_arguments(_arguments_in(text), file.parent, value)
        self._found.hashes[self._name(file)] = blake2b(content, digest_size=8).hexdigest()

    def _read_python(self, file: Path, source: bytes, value: str | None, entries: Collection[str] | None) -> bytes:
        reading = read_python(source, entries)
        top = file.parent
        while (top / "__init__.py").is_file() and top != top.parent:
            self.add_script(top / "__init__.py", value=value)
            top = top.parent
        for folder in reading.import_folders:
            added = [file.parent.parent] if folder == ANY else [file.parent / folder, self._workdir / folder]
            self._import_folders |= dict.fromkeys([*added, file.parent.parent / folder])
        self._import_folders[top] = None
        for level, module in reading.imports:
            folders = file.parents[level - 1 : level] if level else [file.parent, *self._import_folders]
            for name, word in self._filled(module, value):
                self._add_module(name, folders, word)
        for text in reading.texts:
            self._add_word(text, file.parent, value)
        for folder in reading.config_folders:
            self._add_config_folder(file.parent / folder, value)
        return reading.content

    def _add_arguments(self, words: Sequence[str], beside: Path, value: str | None) -> None:
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m":
                self._add_module(f"{word}.__main__", self._import_folders, value)
            elif before in _FOLDER_OPTIONS and os.path.isdir(self._workdir / word):
                self._add_config_folder(self._workdir / word, value)
            elif _CONFIG_OPTION.fullmatch(before) and os.path.isfile(self._workdir / word):
                self.add_script(self._workdir / word, value=value)
            elif word.startswith("@"):  # argparse's file of arguments
                self.add_script(self._workdir / word[1:], value=value)
            elif Path(word).suffix.lower() in SCRIPTS or not (before == ">" or _is_output_option(before)):
                self._add_word(word, beside, value)

    def _add_word(self, text: str, beside: Path, value: str | None) -> None:
        """If it names a file of code or configuration, or something in a module."""
        if "." not in text or text not in words_in(text):
            return
        suffix = os.path.splitext(text)[1].lower()
        if suffix in CODE | CONFIGS or (suffix == ".txt" and names_a_config(text)):
            for name, word in self._filled(re.sub(r"^\$\w+/", "", text), value):
                for folder in dict.fromkeys([self._workdir, beside]):
                    if os.path.isfile(file := folder / os.path.expanduser(name)):
                        self.add_script(file, value=word)
        elif _MODULE.fullmatch(text):
            self._add_module(text, self._import_folders, value)

    def _filled(self, template: str, value: str | None) -> Iterator[tuple[str, str | None]]:
        """A name as it is or, if it has placeholders, with each of the sweep's values in them."""
        parts = _PLACEHOLDER.split(template)
        if len(parts) == 1:
            yield template, value
        elif len(parts) == 2:
            yield from ((word.join(parts), word) for word in islice(self._values, _MOST_FILES))
        else:
            pattern = re.compile("(.*)".join(map(re.escape, parts)))
            names = glob.iglob("*".join(map(glob.escape, parts)), root_dir=self._workdir)
            for match in filter(None, map(pattern.fullmatch, islice(names, _MOST_FILES))):
                if all(word in self._values for word in match.groups()):
                    yield match[0], match[1]

    def _add_module(self, name: str, folders: Iterable[Path], value: str | None) -> None:
        for folder in folders:
            if (folder, name) not in self._modules:
                self._modules[folder, name] = list(_files_of_module(folder, name))
            if files := self._modules[folder, name]:
                self._pending += [(file, value, None) for file in files]
                return

    def _add_config_folder(self, folder: Path, value: str | None) -> None:
        """Hydra composes a config from any of them. Its own outputs may lie beneath a script's folder."""
        for parent, inner, names in islice(os.walk(folder), _MOST_FILES):
            inner[:] = [name for name in inner if name[0] != "." and name not in ("outputs", "multirun", "sweeps")]
            for name in names:
                if name.endswith((".yaml", ".yml")):
                    self.add_script(Path(parent, name), value=value)


def _files_of_module(folder: Path, name: str) -> Iterator[Path]:
    """Those that importing a dotted name runs. Its last parts may be attributes."""
    for part in filter(str.isidentifier, name.split(".")):
        folder = Path(os.path.abspath(folder / part))
        if os.path.isfile(package := folder / "__init__.py"):
            yield package
        elif os.path.isfile(module := folder.with_suffix(".py")):
            yield module
            return
        elif not os.path.isdir(folder):
            return


def _arguments_in(text: str) -> list[str]:
    """The words of a command line or of a config file, with each redirection as one. A lone path stays whole."""
    words = re.findall(r""">|[^\s=,:;"'`()\[\]<>|&]+""", text)
    return [*words, text] if " " in text and "\n" not in text else words


def _is_output_option(word: str) -> bool:
    return os.path.splitext(word)[1].lower() not in CODE | CONFIGS and names_an_output(word)
