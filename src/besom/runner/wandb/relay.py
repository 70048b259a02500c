"""The process that reports for a wandb script, whose own Python may not have besom. It ends with the script."""

from __future__ import annotations

import json
import os
import signal
import sys

from besom.runner.context import ATTEMPT_VARIABLE
from besom.runner.reporter import Reporter
from besom.runner.wandb.log_reporter import LogReporter
from besom.store.attempt_files import read_claim


def main() -> None:
    """Report each line of JSON on standard input, and answer it with `go` or `stop`."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # the script may well log in its own handler
    claim = read_claim(os.environ[ATTEMPT_VARIABLE])
    assert claim
    log_reporter = LogReporter(Reporter(claim.job, claim.supervisor.pid))
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            should_stop = log_reporter(json.loads(line))
            os.write(1, b"stop\n" if should_stop else b"go\n")


if __name__ == "__main__":
    main()
