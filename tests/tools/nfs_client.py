"""Mounts a folder as one NFS client would see it, at the worst that nfs(5) allows.

    python nfs_client.py SERVER_FOLDER MOUNT_POINT SWITCHES_FOLDER

Each mount stands for one host. It has these faults:

- Its writes reach the server only at close or fsync, and then out of order, so that other hosts see zero bytes.
- It remembers a name that it did not find, until it lists or changes the name's folder.
- Reading a file that another host has deleted or replaced fails with ESTALE.
- While the file "over quota" is in the switches' folder, writes succeed, and their close or fsync fails and drops them.
"""

import errno
import os
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fuse import FUSE, FuseOSError, Operations

HOLE_SECONDS = 0.03
STAT_FIELDS = ("st_atime", "st_ctime", "st_gid", "st_ino", "st_mode", "st_mtime", "st_nlink", "st_size", "st_uid")


@dataclass
class Handle:
    inode: int
    appends: bool
    writes: bool
    has_lost_data: bool = False  # as in Linux, every open file is told once


class Client(Operations):
    def __init__(self, server, switches):
        self.server = server
        self.switches = Path(switches)
        self.handles = {}
        self.unwritten = defaultdict(list)  # by inode: (offset, data)
        self.missing = defaultdict(set)  # by folder

    def __call__(self, operation, path, *arguments):
        if operation in ("create", "mkdir", "readdir", "rename", "rmdir", "symlink", "unlink"):
            self.missing.pop(path if operation == "readdir" else os.path.dirname(path), None)
        return super().__call__(operation, path, *arguments)

    def size(self, status):
        return max([status.st_size, *(offset + len(data) for offset, data in self.unwritten.get(status.st_ino, ()))])

    def getattr(self, path, fh=None):
        folder, name = os.path.split(path)
        if name in self.missing[folder]:
            raise FuseOSError(errno.ENOENT)
        try:
            status = os.fstat(fh) if fh else os.lstat(self.server + path)
        except FileNotFoundError:
            self.missing[folder].add(name)
            raise
        return {field: getattr(status, field) for field in STAT_FIELDS} | {"st_size": self.size(status)}

    def open(self, path, flags, mode=0o666):
        kept = flags & (os.O_CREAT | os.O_EXCL | os.O_TRUNC)
        fh = os.open(self.server + path, os.O_RDWR | kept, mode)
        writes = flags & os.O_ACCMODE != os.O_RDONLY
        self.handles[fh] = Handle(os.fstat(fh).st_ino, appends=bool(flags & os.O_APPEND), writes=writes)
        return fh

    def read(self, path, size, offset, fh):
        status = os.fstat(fh)
        if not status.st_nlink:
            raise FuseOSError(errno.ESTALE)
        content = bytearray(os.pread(fh, status.st_size, 0).ljust(self.size(status), b"\0"))
        for start, data in self.unwritten.get(status.st_ino, ()):
            content[start : start + len(data)] = data
        return bytes(content[offset : offset + size])

    def write(self, path, data, offset, fh):
        handle = self.handles[fh]
        self.unwritten[handle.inode].append((self.size(os.fstat(fh)) if handle.appends else offset, data))
        return len(data)

    def flush(self, path, fh):
        if self.handles[fh].writes:
            self.fsync(path, False, fh)

    def fsync(self, path, datasync, fh):
        handle = self.handles[fh]
        writes = self.unwritten.pop(handle.inode, [])
        if writes and (self.switches / "over quota").exists():
            (self.switches / "refused").touch()
            for other in self.handles.values():
                other.has_lost_data |= other.inode == handle.inode
        elif writes:
            # The end goes first.
            offset, data = writes[-1]
            os.pwrite(fh, data[len(data) // 2 :], offset + len(data) // 2)
            time.sleep(HOLE_SECONDS)
            for offset, data in writes:
                os.pwrite(fh, data, offset)
        if handle.has_lost_data:
            handle.has_lost_data = False
            raise FuseOSError(errno.EDQUOT)

    def release(self, path, fh):
        with suppress(OSError):
            self.flush(path, fh)
        del self.handles[fh]
        os.close(fh)

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.server + path)]

    def rename(self, old, new):
        self.missing.pop(os.path.dirname(new), None)
        os.rename(self.server + old, self.server + new)

    def truncate(self, path, length, fh=None):
        self.unwritten.pop(os.stat(self.server + path).st_ino, None)
        os.truncate(self.server + path, length)

    def chmod(self, path, mode):
        os.chmod(self.server + path, mode)

    def mkdir(self, path, mode):
        os.mkdir(self.server + path, mode)

    def readlink(self, path):
        return os.readlink(self.server + path)

    def rmdir(self, path):
        os.rmdir(self.server + path)

    def symlink(self, path, target):
        os.symlink(target, self.server + path)

    def unlink(self, path):
        os.unlink(self.server + path)

    def utimens(self, path, times=None):
        os.utime(self.server + path, times)


class Mount(FUSE):
    def create(self, path, mode, info):
        """fusepy would keep the flags from the client, and with them O_EXCL."""
        name = path.decode(self.encoding)
        self.operations.missing.pop(os.path.dirname(name), None)
        info.contents.fh = self.operations.open(name, info.contents.flags | os.O_CREAT, mode)
        return 0


if __name__ == "__main__":
    server, mount_point, switches = sys.argv[1:]
    no_kernel_caches = {"direct_io": True, "attr_timeout": 0, "entry_timeout": 0, "negative_timeout": 0}
    Mount(Client(server, switches), mount_point, foreground=True, nothreads=True, use_ino=True, **no_kernel_caches)
