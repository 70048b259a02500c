"""Imports `besom.runner` once, and forks a process for each request of tests/forked_runners.py.

It imports nothing that the runner would not, since trials can tell.
"""

import ctypes
import fcntl
import marshal
import os
import runpy
import socket
import sys

import besom.runner.fork_server  # noqa: F401

MOST_BYTES = 1 << 17
MOST_DESCRIPTORS = 16
ENV_START = 47  # in /proc/self/stat, counted from the field after the name


def take_descriptors(received, numbers):
    """Give each descriptor the number that the runner expects."""
    copies = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in received]
    for descriptor in received:
        os.close(descriptor)
    for copy, number in zip(copies, numbers, strict=True):
        os.dup2(copy, number)
        os.close(copy)


def take_environment(environment):
    """Also overwrite what /proc shows, by which besom and the tests find a sweep's processes."""
    os.environ.clear()
    os.environb.update(environment)
    with open("/proc/self/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    start, end = map(int, fields[ENV_START : ENV_START + 2])
    block = b"".join(b"%b=%b\0" % pair for pair in environment.items())
    ctypes.memmove(start, block.ljust(end - start, b"\0"), end - start)


def serve(requests):
    """Answer requests until their socket closes. It returns only in a fork, with the runner's arguments."""
    while True:
        data, descriptors, _, _ = socket.recv_fds(requests, MOST_BYTES, MOST_DESCRIPTORS)
        if not data:
            sys.exit()
        request = marshal.loads(data)
        reply, *passed = descriptors
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            os.write(reply, marshal.dumps(os.waitstatus_to_exitcode(status) if ended else None))
        elif os.fork() == 0:
            requests.close()
            os.setsid()
            os.chdir(request["cwd"])
            take_environment(request["environment"])
            os.write(reply, marshal.dumps(os.getpid()))
            os.close(reply)
            take_descriptors(passed, request["numbers"])
            return request["arguments"]
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    sys.argv[1:] = serve(socket.socket(fileno=int(sys.argv[1])))
    runpy.run_module("besom.runner", run_name="__main__", alter_sys=True)
