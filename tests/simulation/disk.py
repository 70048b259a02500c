"""A disk in memory, which keeps only what a real one promises to keep.

A local disk serves one host. A power cut takes any part of what was written to a file since its last sync, from the
end, and may leave zero bytes in its place. It also undoes the latest changes of names. As on ext4 and XFS, those reach
the disk in order, and any sync forces all of them.

A network disk serves several hosts, as NFS does. Names change on the server at once. Data stay with their host until
the file is closed or synced, so other hosts do not see them, and a power cut of that host loses them. A host remembers
that a name was missing, until it lists the folder.
"""

import errno
import os
import stat
from functools import lru_cache, partial
from itertools import count

ROOT = "/simulated"
_WRITEBACK_SECONDS = 30.0  # Linux's vm.dirty_expire_centisecs
_COMMIT_SECONDS = 5.0  # ext4's
_MISSING_SECONDS = 60.0  # NFS's acdirmax


def _error(number, path):
    return OSError(number, os.strerror(number), path)


@lru_cache(maxsize=4096)
def _names(path):
    return [name for name in path.split("/")[2:] if name]


class File:
    mode = stat.S_IFREG | 0o644

    def __init__(self, inode, now):
        self.inode = inode
        self.changed = now
        self.data = b""
        self.safe_size = 0  # the bytes after these are only in the memory of `writer`
        self.writer = None
        self.unsafe_since = now
        self.was_seen_late = False


class Folder:
    mode = stat.S_IFDIR | 0o755

    def __init__(self, inode, now):
        self.inode = inode
        self.changed = now
        self.entries = {}
        self.missing = {}  # by host and name: when the host did not find it, and whether that has misled it


class Disk:
    """The files under `ROOT`. Each operation is made by the kernel's running process.

    Attributes:
        on_late_read: Called when a host fails to see what another has written, once for each such write.
    """

    def __init__(self, kernel, random, is_network):
        self.is_network = is_network
        self.on_late_read = lambda: None
        self.full_until = 0.0
        self.lacks_inodes = False  # whether a full disk refuses empty files too
        self._kernel = kernel
        self._random = random
        self._inodes = count(1)
        self._root = Folder(next(self._inodes), kernel.now)
        self._unsafe_files = {}
        self._unsafe_names = []  # for each change: its time, and the entries that it replaced

    def find(self, path):
        """Return a file or folder, as the running process's host sees it."""
        node = self._root
        for name in _names(path):
            # Most of the simulation's calls come here, so the plain case is spared a call.
            found = node.entries.get(name) if type(node) is Folder and not node.missing else None
            node = found or self._entry(node, name, path)
        return node

    def peek(self, path):
        """Return all that has been written to a file, for the checks. It is empty if the file does not exist."""
        node = self._true_node(path)
        return node.data if node else b""

    def peek_folder(self, path):
        """Return the same for each file in a folder, by name."""
        node = self._true_node(path)
        return {name: file.data for name, file in node.entries.items()} if node else {}

    def tamper(self, path, contents):
        """Change the files of a folder at once for every host. None deletes a file, or in place of all the folder."""
        if contents is None:
            parent, _, name = path.rpartition("/")
            del self._true_node(parent).entries[name]
            return
        entries = self._true_node(path).entries
        for name, data in contents.items():
            if data is None:
                del entries[name]
            else:
                file = entries.setdefault(name, File(next(self._inodes), self._kernel.now))
                file.data = data
                self._make_safe(file)

    def list(self, path):
        folder = self.find(path)
        if type(folder) is not Folder:
            raise _error(errno.ENOTDIR, path)
        folder.missing.pop(self._kernel.process.host, None)
        return folder.entries

    def read(self, file):
        """Return a file's content, as the running process's host sees it."""
        if not self.is_network or file.writer in (None, self._kernel.process.host):
            return file.data
        self._write_back(file)
        if file.writer is None:
            return file.data
        if not file.was_seen_late:
            file.was_seen_late = True
            self.on_late_read()
        safe = file.data[: file.safe_size]
        match (file.inode + file.safe_size) % 3:
            case 0:
                return safe
            case 1:
                return safe.ljust(len(file.data), b"\0")
        arrived = (file.safe_size + len(file.data) + 1) // 2  # the later half has overtaken the earlier
        return safe.ljust(arrived, b"\0") + file.data[arrived:]

    def create(self, path, kind, exclusive=True):
        """Make a `File` or a `Folder`, and return it."""
        if path == ROOT:
            raise _error(errno.EEXIST, path)
        folder, name = self._place(path)
        if name in folder.entries:
            if exclusive:
                raise _error(errno.EEXIST, path)
            return folder.entries[name]
        if self.is_full() and (self.lacks_inodes or kind is Folder):
            raise _error(errno.ENOSPC, path)
        node = kind(next(self._inodes), self._kernel.now)
        self._change_names((folder, name, node))
        return node

    def append(self, file, path, data):
        if self.is_full():
            raise _error(errno.ENOSPC, path)
        host = self._kernel.process.host
        self._write_back(file)
        if file.writer != host:
            self._make_safe(file)
            file.writer = host
            file.unsafe_since = self._kernel.now
            self._unsafe_files[file] = None
        file.data += data
        file.changed = self._kernel.now
        return len(data)

    def rename(self, source, target):
        node = self.find(source)
        self._change_names((*self._place(target), node), (*self._place(source), None))

    def remove(self, path):
        if getattr(self.find(path), "entries", None):
            raise _error(errno.ENOTEMPTY, path)
        self._change_names((*self._place(path), None))

    def sync(self, node, host):
        self._unsafe_names.clear()
        if type(node) is File and node.writer == host:
            self._make_safe(node)

    def close(self, node, host):
        if self.is_network and type(node) is File and node.writer == host:
            self._make_safe(node)

    def is_full(self):
        return self._kernel.now < self.full_until

    def cut_power(self, host):
        """Lose some of what only this host's memory holds."""
        choose = self._random.choice
        for file in list(self._unsafe_files):
            self._write_back(file)
            if file.writer == host:
                size = len(file.data)
                kept = choose([file.safe_size, file.safe_size, self._random.randint(file.safe_size, size), size])
                file.data = file.data[:kept].ljust(choose([kept, size]), b"\0")
                self._make_safe(file)
        recent = [undo for time, undo in self._unsafe_names if time > self._kernel.now - _COMMIT_SECONDS]
        for undo in reversed(recent[self._random.randint(0, len(recent)) :]):
            undo()
        self._unsafe_names.clear()

    def _true_node(self, path):
        node = self._root
        for name in _names(path):
            node = node and node.entries.get(name)
        return node

    def _entry(self, folder, name, path):
        if type(folder) is not Folder:
            raise _error(errno.ENOTDIR, path)
        node = folder.entries.get(name)
        if self.is_network and (node is None or folder.missing):
            missing = folder.missing.setdefault(self._kernel.process.host, {})
            since, has_misled = missing.get(name, (0.0, False))
            if self._kernel.now - since < _MISSING_SECONDS:
                if node and not has_misled:
                    missing[name] = (since, True)
                    self.on_late_read()
                node = None
            elif node is None:
                missing[name] = (self._kernel.now, False)
        if node is None:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
        return node

    def _place(self, path):
        """Return the folder and the name that are about to change. That takes the server, which knows better."""
        parent, _, name = path.rpartition("/")
        folder = self.find(parent)
        folder.missing.get(self._kernel.process.host, {}).pop(name, None)
        return folder, name

    def _change_names(self, *changes):
        if not self.is_network:
            earlier = [(folder, name, folder.entries.get(name)) for folder, name, _ in changes]
            self._unsafe_names.append((self._kernel.now, partial(_set_entries, earlier)))
        _set_entries(changes)

    def _write_back(self, file):
        if file.writer and self._kernel.now - file.unsafe_since > _WRITEBACK_SECONDS:
            self._make_safe(file)

    def _make_safe(self, file):
        file.safe_size = len(file.data)
        file.writer = None
        file.was_seen_late = False
        self._unsafe_files.pop(file, None)


def _set_entries(changes):
    for folder, name, node in changes:
        if node is None:
            folder.entries.pop(name, None)
        else:
            folder.entries[name] = node
