"""Python's calls on files, served by the simulated disk if the path or the descriptor is one of its own."""

import builtins
import io
import os
import shutil
from contextlib import nullcontext, suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from simulation.disk import ROOT, File, Folder
from simulation.kernel import FIRST_DESCRIPTOR, Pipe

_FLAGS = {"w": os.O_TRUNC, "x": os.O_EXCL, "a": os.O_APPEND}


@lru_cache(maxsize=4096)  # each run lists the journal many times, and paths are slow to make
def _path_if_matching(folder, name, pattern):
    return Path(folder, name) if fnmatchcase(name, pattern) else None


class _Status(NamedTuple):
    st_mode: int
    st_ino: int
    st_size: int
    st_mtime: float


class _OpenFile(NamedTuple):
    disk: object
    node: object
    path: str
    host: str

    def close(self):
        self.disk.close(self.node, self.host)


class _Entry(NamedTuple):
    name: str
    path: str
    node: object

    def is_dir(self, follow_symlinks=True):
        return type(self.node) is Folder

    def is_symlink(self):
        return False


class _Entries(nullcontext):
    """What `os.scandir` returns."""

    def __init__(self, entries):
        super().__init__(self)
        self._entries = iter(entries)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._entries)


class _BufferedWriter:
    """What `open` returns for writing. Like Python's, it writes a short text only when it is flushed or closed."""

    def __init__(self, descriptor, position):
        self._descriptor = descriptor
        self._position = position
        self._data = b""

    def fileno(self):
        return self._descriptor

    def write(self, data):
        encoded = data.encode() if isinstance(data, str) else bytes(data)
        self._data += encoded
        self._position += len(encoded)
        return len(data)

    def tell(self):
        return self._position

    def flush(self):
        while self._data:
            self._data = self._data[os.write(self._descriptor, self._data) :]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.flush()
        finally:
            os.close(self._descriptor)


class FileCalls:
    """Each change of the disk goes through `faults.at_write`, which may strike before it, within it or after it."""

    def __init__(self, kernel, disk, faults):
        self._kernel = kernel
        self._disk = disk
        self._faults = faults

    def replacements(self):
        """Yield an object, the name of one of its attributes, and what to put there."""
        for name in ("open", "stat", "listdir", "scandir", "mkdir", "unlink", "rename", "utime"):
            yield os, name, self._routed(getattr(os, name), getattr(self, name))
        for name in ("close", "dup", "fstat", "fsync", "pread", "read", "write"):
            yield os, name, self._routed(getattr(os, name), getattr(self, name))
        yield os, "lstat", self._routed(os.lstat, self.stat)
        yield os, "replace", self._routed(os.replace, self.rename)
        yield os, "rmdir", self._routed(os.rmdir, self.unlink)
        yield os, "set_blocking", self._routed(os.set_blocking, lambda *_: None)
        yield builtins, "open", self._routed(open, self.open_object)
        yield io, "open", self._routed(io.open, self.open_object)
        yield Path, "glob", self._routed(Path.glob, self.glob)
        yield shutil, "rmtree", self._routed(shutil.rmtree, self.rmtree)

    def _routed(self, real, simulated):
        enter = self._kernel.enter
        stall = self._faults.stall

        def call(target, *arguments, **keywords):
            if type(target) is int:
                if target < FIRST_DESCRIPTOR:
                    return real(target, *arguments, **keywords)
                return simulated(self._opened(enter(), target), *arguments)
            path = os.fspath(target)
            if type(path) is not str or not path.startswith(ROOT):
                return real(target, *arguments, **keywords)
            enter()
            stall()
            return simulated(path, *arguments, **keywords)

        return call

    def _opened(self, process, descriptor):
        self._descriptor = descriptor
        return process.descriptors[descriptor]

    def _new_descriptor(self, opened):
        descriptor = self._kernel.new_number()
        self._kernel.process.descriptors[descriptor] = opened
        return descriptor

    def open(self, path, flags, mode=0):
        if flags & os.O_CREAT:
            node = self._faults.at_write("create", path, lambda: self._disk.create(path, File, flags & os.O_EXCL))
            assert not (flags & os.O_TRUNC and node.data), "the simulated disk cannot truncate"
        else:
            node = self._disk.find(path)
        return self._new_descriptor(_OpenFile(self._disk, node, path, self._kernel.process.host))

    def open_object(self, target, mode="r", *_, **__):
        is_open = type(target) is _OpenFile
        if mode[0] in _FLAGS:
            descriptor = self._descriptor if is_open else self.open(target, os.O_CREAT | _FLAGS[mode[0]])
            return _BufferedWriter(descriptor, len(self._kernel.process.descriptors[descriptor].node.data))
        data = self._disk.read(target.node if is_open else self._disk.find(target))
        if is_open:
            self.close(target)
        return io.BytesIO(data) if "b" in mode else io.StringIO(data.decode())

    def close(self, opened):
        del self._kernel.process.descriptors[self._descriptor]
        opened.close()

    def dup(self, opened):
        return self._new_descriptor(opened)

    def stat(self, path, **_):
        return self._status(self._disk.find(path))

    def fstat(self, opened):
        return self._status(opened.node)

    def _status(self, node):
        size = len(self._disk.read(node)) if type(node) is File else 0
        return _Status(node.mode, node.inode, size, node.changed)

    def read(self, pipe, size):
        return pipe.read(size)

    def pread(self, opened, size, offset):
        return self._disk.read(opened.node)[offset : offset + size]

    def write(self, opened, data):
        if type(opened) is Pipe:
            return opened.write(data)
        append = self._disk.append
        return self._faults.at_write("write", opened.path, lambda part: append(opened.node, opened.path, part), data)

    def fsync(self, opened):
        self._faults.at_write("sync", opened.path, lambda: self._disk.sync(opened.node, opened.host))

    def utime(self, target, *_):
        node = target.node if type(target) is _OpenFile else self._disk.find(target)
        node.changed = self._kernel.now

    def listdir(self, path):
        return list(self._disk.list(path))

    def scandir(self, path):
        return _Entries([_Entry(name, f"{path}/{name}", node) for name, node in self._disk.list(path).items()])

    def glob(self, path, pattern):
        first, _, rest = pattern.partition("/")
        try:
            found = [each for name in self._disk.list(path) if (each := _path_if_matching(path, name, first))]
        except OSError:
            return iter(())
        return iter([each for folder in found for each in folder.glob(rest)] if rest else found)

    def mkdir(self, path, mode=0):
        self._faults.at_write("mkdir", path, lambda: self._disk.create(path, Folder))

    def unlink(self, path):
        self._faults.at_write("remove", path, lambda: self._disk.remove(path))

    def rename(self, source, target):
        self._faults.at_write("rename", source, lambda: self._disk.rename(source, os.fspath(target)))

    def rmtree(self, path, ignore_errors):
        assert ignore_errors
        with suppress(OSError):
            if type(self._disk.find(path)) is Folder:
                for name in self.listdir(path):
                    self.rmtree(f"{path}/{name}", ignore_errors)
            self.unlink(path)
