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

from besom.engine.sources.fingerprint import Fingerprint
from besom.engine.sources.paths import (
    CODE_SUFFIXES,
    CONFIG_SUFFIXES,
    SCRIPT_SUFFIXES,
    is_installed,
    names_a_config,
    names_an_output,
    words_in,
    words_of_values,
)
from besom.engine.sources.python_files import ANY, ARGUMENT_READERS, read_python
from besom.spec.program import INTERPRETER
from besom.spec.sweep import Spec

LARGEST_HASHED = 10 << 20
# Bytecode differs between releases of Python, so only hashes made by the same one are compared.
OWN_FUNCTION = f"<function, {sys.implementation.cache_tag}>"
WHOLE_FUNCTION = f"<function and what it uses, {sys.implementation.cache_tag}>"
SCRIPT_SET_UP = f"<set-up of the calling script, {sys.implementation.cache_tag}>"
ARGUMENTS = "<sys.argv>"
_LARGEST_SEARCHED = 200_000  # for the names of other files
_MAX_FILES = 1000
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}")
_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)+")
_CONFIG_OPTION = re.compile(r"--?(config|conf|cfg|settings|flagfile)([-_]?file)?")
_SWEEPER_SETTINGS = re.compile(rb"^( +)sweeper:.*\n?(?:\1 .*\n?|\s*\n)*", re.MULTILINE)
_FOLDER_OPTIONS = ("--config-path", "--config-dir", "-cp", "-cd", "+hydra.sweeper.config_folder")  # Hydra's


@dataclass
class Dependencies:
    """What the results of a sweep's trials depend on, besides their parameters.

    Attributes:
        hashes: The hash of each file, by its path from the working directory, and of what else is named in <>.
        named_by: For a file that only some trials read, the words in their values that name it.
        code: The files that are code, and no configs.
    """

    hashes: dict[str, str] = field(default_factory=dict)
    named_by: dict[str, list[str]] = field(default_factory=dict)
    code: list[Path] = field(default_factory=list)


def find_dependencies(
    spec: Spec,
    targets: Sequence[Path],
    sweep_dir: Path,
    function: Fingerprint | None,
    set_up_digest: str = "",
    arguments: Sequence[str] = (),
) -> Dependencies:
    """Find and hash what a sweep's trials read.

    Args:
        spec: The sweep.
        targets: The files that the target is known to be in.
        sweep_dir: The sweep's folder.
        function: The hashes of a function that was given as an object.
        set_up_digest: The hash of the calling script's set-up, if there is such a script.
        arguments: The `sys.argv` that the function sees, if it sees the script's.
    """
    finder = _DependencyFinder(spec, sweep_dir)
    if spec.program.command:
        finder.add_command(spec.program.command.words)
    elif function:
        finder.add_function(function)
    else:
        finder.add_reference(spec.program.reference, targets)
    finder.add_values()
    found = finder.finish()
    if set_up_digest:
        found.hashes[SCRIPT_SET_UP] = set_up_digest
    if arguments and finder.reads_arguments:
        found.hashes[ARGUMENTS] = blake2b(ascii(list(arguments[1:])).encode(), digest_size=8).hexdigest()
    return found


class _DependencyFinder:
    """Follows imports and file names, from the target on.

    Attributes:
        reads_arguments: Whether the code that it has found reads the command line.
    """

    def __init__(self, spec: Spec, sweep_dir: Path) -> None:
        self.reads_arguments = False
        self._spec = spec
        self._workdir = spec.workdir
        self._sweep_dir = sweep_dir
        self._found = Dependencies()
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
        """Add the scripts and configs that a command names."""
        program = self._workdir / words[0]
        if "/" in words[0] and not INTERPRETER.fullmatch(program.name):
            self.add_script(program)
        self._add_arguments([part for word in words for part in _arguments_in(word)], self._workdir, None)

    def add_reference(self, reference: str, files: Sequence[Path]) -> None:
        """Add the module of a function that is named as "file.py:name" or "module:name"."""
        place, _, name = reference.rpartition(":")
        for file in files:
            self.add_script(file, [name.partition(".")[0]])
        if not place.endswith(".py"):  # the function may be defined in another module than the one named
            self._add_module(place, self._import_folders, None)

    def add_function(self, function: Fingerprint) -> None:
        """Add a function that was given as an object, and the files that it leads to."""
        self.reads_arguments |= not ARGUMENT_READERS.isdisjoint(function.attributes | function.names)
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
        """Add a file, to be read by `finish`.

        Args:
            file: The file.
            entries: The names through which trials use it, if those are known.
            value: The swept value that leads to it, or None if every trial reads it.
        """
        self._pending.append((Path(os.path.abspath(file)), value, entries))

    def add_values(self) -> None:
        """Add the files and modules that the sweep's values and variables name."""
        for word in self._values:
            self._add_word(word, self._workdir, word)
        for word in words_of_values([self._spec.settings.env, list(self._spec.source.objects.values())]):
            self._add_word(word, self._workdir, None)

    def finish(self) -> Dependencies:
        """Read the files that were added, and those that they lead to."""
        for file, value, entries in self._pending:  # which grows meanwhile
            values = self._reached.get(file, set())
            if value in values or None in values or not self._is_users(file):
                continue
            if values or len(self._reached) < _MAX_FILES:
                self._reached[file] = values | {value}
                with suppress(OSError):
                    self._read(file, value, entries)
        for file, values in self._reached.items():
            if None not in values:
                self._found.named_by[self._name(file)] = sorted(filter(None, values))
            if file.suffix.lower() not in CONFIG_SUFFIXES:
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
        if suffix in (".yaml", ".yml") and self._spec.is_hydra_multirun:
            content = _SWEEPER_SETTINGS.sub(b"", content)  # they describe the sweep, and no trial reads them
        if suffix == ".py" or re.match(rb"#!.*python", content):
            content = self._read_python(file, content, value, entries)
        elif size < _LARGEST_SEARCHED and b"\0" not in content:
            text = re.sub(r"(?m)^\s*#.*", "", os.fsdecode(content))
            self._add_arguments(_arguments_in(text), file.parent, value)
        self._found.hashes[self._name(file)] = blake2b(content, digest_size=8).hexdigest()

    def _read_python(self, file: Path, source: bytes, value: str | None, entries: Collection[str] | None) -> bytes:
        parsed = read_python(source, entries)
        self.reads_arguments |= parsed.reads_arguments
        top = file.parent
        while (top / "__init__.py").is_file() and top != top.parent:
            self.add_script(top / "__init__.py", value=value)
            top = top.parent
        for folder in parsed.import_folders:
            added = [file.parent.parent] if folder == ANY else [file.parent / folder, self._workdir / folder]
            self._import_folders |= dict.fromkeys([*added, file.parent.parent / folder])
        self._import_folders[top] = None
        for level, module in parsed.imports:
            folders = file.parents[level - 1 : level] if level else [file.parent, *self._import_folders]
            for name, word in self._filled(module, value):
                self._add_module(name, folders, word)
        for text in parsed.texts:
            self._add_word(text, file.parent, value)
        for folder in parsed.config_folders:
            self._add_config_folder(file.parent / folder, value)
        return parsed.content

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
            elif Path(word).suffix.lower() in SCRIPT_SUFFIXES or not (before == ">" or _is_output_option(before)):
                self._add_word(word, beside, value)

    def _add_word(self, text: str, beside: Path, value: str | None) -> None:
        """Add what a word names, if that is a file of code or configuration, or something in a module."""
        if "." not in text or text not in words_in(text):
            return
        suffix = os.path.splitext(text)[1].lower()
        if suffix in CODE_SUFFIXES | CONFIG_SUFFIXES or (suffix == ".txt" and names_a_config(text)):
            for name, word in self._filled(re.sub(r"^\$\w+/", "", text), value):
                for folder in dict.fromkeys([self._workdir, beside]):
                    if os.path.isfile(file := folder / os.path.expanduser(name)):
                        self.add_script(file, value=word)
        elif _MODULE.fullmatch(text):
            self._add_module(text, self._import_folders, value)

    def _filled(self, template: str, value: str | None) -> Iterator[tuple[str, str | None]]:
        """Yield a name as it is or, if it has placeholders, with each of the sweep's values in them."""
        parts = _PLACEHOLDER.split(template)
        if len(parts) == 1:
            yield template, value
        elif len(parts) == 2:
            yield from ((word.join(parts), word) for word in islice(self._values, _MAX_FILES))
        else:
            pattern = re.compile("(.*)".join(map(re.escape, parts)))
            names = glob.iglob("*".join(map(glob.escape, parts)), root_dir=self._workdir)
            for match in filter(None, map(pattern.fullmatch, islice(names, _MAX_FILES))):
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
        for parent, inner, names in islice(os.walk(folder), _MAX_FILES):
            inner[:] = [name for name in inner if name[0] != "." and name not in ("outputs", "multirun", "sweeps")]
            for name in names:
                if name.endswith((".yaml", ".yml")):
                    self.add_script(Path(parent, name), value=value)


def _files_of_module(folder: Path, name: str) -> Iterator[Path]:
    """Yield the files that importing a dotted name runs. Its last parts may be attributes."""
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
    """Split a command line or a config file into words, with each redirection as one. A lone path stays whole."""
    words = re.findall(r""">|[^\s=,:;"'`()\[\]<>|&]+""", text)
    return [*words, text] if " " in text and "\n" not in text else words


def _is_output_option(word: str) -> bool:
    return os.path.splitext(word)[1].lower() not in CODE_SUFFIXES | CONFIG_SUFFIXES and names_an_output(word)
