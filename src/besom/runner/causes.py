"""The one line that says why a trial failed, from its exception or from the end of a command's output."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass

from besom.runner.loading import one_line

OUT_OF_MEMORY_HINT = " (by the system, if it ran out of memory)"

_MAX_LENGTH = 300
_LAST_LINES = 30  # in which an error that is no traceback is looked for
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What torch, torchrun's --tee and srun's --label put before each line.
_PREFIX = re.compile(r"(?:\[(?:rank|default)(\d+)\]: ?| *(\d+): (?=\D))+")
_TRACEBACK = "Traceback (most recent call last):"
_FRAME = re.compile(r'  File ".*", line \d+(, in |$)')  # unlike faulthandler's, which has no second comma
_EXCEPTION = re.compile(r"((?:[\w<>]+\.)*_?[A-Z]\w*[a-z]\w*|(?:\w+\.)+\w*error)(?::\s*(.*))?")
_LINKS = {
    "The above exception was the direct cause of the following exception:": "caused by",
    "During handling of the above exception, another exception occurred:": "while handling",
}
_ASIDE = ("Exception ignored", "Exception in thread", "Error in atexit", "--- Logging error")
# They only say that another process failed.
_WRAPPERS = ("ChildFailedError", "CalledProcessError", "ProcessRaisedException", "SignalException")
# What the other ranks raise once one has died.
_CONSEQUENCE = re.compile(
    r"Connection (closed|reset) by peer|Broken ?[Pp]ipe|NCCL (error|communicator)|DistNetworkError"
)
_ROOT_CAUSE = re.compile(r"Root Cause.*?rank\s*: (\d+).*?exitcode\s*: (-?\d+)", re.DOTALL)
_REPORT = re.compile(r"besom:\s*\{")
_ERROR = re.compile(
    r"(?i:\b(error|fatal)(\[\w+\])?:|\bout of memory\b|\boom[-_ ]kill|\bsegmentation fault\b)|\b(ERROR|FATAL)\b"
    r"|^Error in |\bKilled\b|\bpanicked at\b|^\s*what\(\):|: (command )?not found$|: No such file or directory$"
)
_NOISE = re.compile(
    r"^(wandb|srun|make(\[\d+\])?): |^[EW]\d{4} .*torch/distributed/|^ERROR conda|^[\W_]*$|^besom warning"
)


def exception_cause(error: BaseException) -> str:
    """Describe an exception in one line, with the one that began its chain."""
    first = error
    link = ""
    seen = {id(error)}
    while True:
        earlier = first.__cause__ or (None if first.__suppress_context__ else first.__context__)
        if earlier is None and isinstance(first, BaseExceptionGroup):
            earlier = first.exceptions[0]
        if earlier is None or id(earlier) in seen:
            return _chained(one_line(error), link, one_line(first))
        link = "while handling" if earlier is first.__context__ and not first.__cause__ else "caused by"
        seen.add(id(earlier))
        first = earlier


def _chained(last: str, link: str, first: str) -> str:
    if not link or first in last:
        return last
    return f"{last[:_MAX_LENGTH]} ({link} {first[:_MAX_LENGTH]})"


def signal_name(number: int) -> str:
    """Return a signal's name, with a hint if it is the one that the system sends for lack of memory."""
    name = signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
    return name + (OUT_OF_MEMORY_HINT if number == signal.SIGKILL else "")


@dataclass
class _Chain:
    """Tracebacks that Python printed together.

    Attributes:
        rank: The rank that printed them, if its lines say so.
        is_aside: Whether they come from a thread or a finalizer, and so did not end the program.
        start: The index of their first line.
        end: The index of the line that names the last exception.
        first: The exception that began the chain.
        last: The one that ended it.
        link: How the second followed from the first.
    """

    rank: int | None
    is_aside: bool
    start: int
    end: int = 0
    first: str = ""
    last: str = ""
    link: str = ""

    @property
    def is_wrapper(self) -> bool:
        """Whether it only says that another process failed."""
        return self.last.partition(":")[0].endswith(_WRAPPERS)

    def describe(self) -> str:
        """Return the exception, with the one that began the chain."""
        return _chained(self.last[:_MAX_LENGTH], self.link, self.first)


def output_cause(output: str) -> tuple[str, str]:
    """Find why a command failed in the end of its output.

    Returns:
        One line, which is empty if there was no output; and the lines that show it.
    """
    lines = [_COLOUR.sub("", line).rstrip() for line in output.splitlines()]
    ending = "\n".join(lines[-_LAST_LINES:])
    chains = _find_chains(lines)
    last_report = max((index for index, line in enumerate(lines) if _REPORT.search(line)), default=-1)
    wrapper = next((chain for chain in reversed(chains) if chain.is_wrapper), None)
    # A program that reported after a traceback had survived it, though other ranks may go on for a moment.
    candidates = [
        chain
        for chain in chains
        if not chain.is_wrapper and (chain.end > last_report or (wrapper is not None and chain.rank is not None))
    ]
    candidates = [chain for chain in candidates if not chain.is_aside] or candidates
    own = [chain for chain in candidates if not _CONSEQUENCE.search(chain.last)]

    root = _ROOT_CAUSE.search("\n".join(lines[wrapper.end :])) if wrapper else None
    if root and int(root[2]) < 0 and not (own and -int(root[2]) in (signal.SIGTERM, signal.SIGABRT)):
        return f"rank {root[1]} was killed by {signal_name(-int(root[2]))}", ending
    if candidates:
        preferred = own or candidates
        chain = next((each for each in preferred if root and each.rank == int(root[1])), preferred[-1])
        # Either may be the cause: the program may have survived the exception, or a script may be reporting it.
        later_error = _error_line(lines[chain.end + 1 :]) if chain is chains[-1] else ""
        cause = f"{chain.describe()} (then {later_error})" if later_error else chain.describe()
        shown = lines[max(chain.start, chain.end - 2 * _LAST_LINES) : chain.end + 1]
        is_in_ending = chain.start >= len(lines) - _LAST_LINES
        return cause, ending if is_in_ending else "\n".join(shown)
    own_lines = lines[last_report + 1 : wrapper.start if wrapper else None]
    if line := _error_line(own_lines):
        return line, ending
    if root:
        return f"rank {root[1]} exited with code {root[2]}", ending
    if wrapper:
        return wrapper.describe(), ending
    said = [line for line in lines if line and not _NOISE.search(line)] or list(filter(None, lines))
    return said[-1].strip()[:_MAX_LENGTH] if said else "", ending


def _error_line(lines: list[str]) -> str:
    said = [line for line in lines if not _NOISE.search(line)][-_LAST_LINES:]
    line = next((line.strip()[:_MAX_LENGTH] for line in reversed(said) if _ERROR.search(line)), "")
    return line + OUT_OF_MEMORY_HINT if re.search(r"\bKilled\b", line) else line


def _find_chains(lines: list[str]) -> list[_Chain]:
    """Return the tracebacks in the order in which they end. Those of several ranks may be interleaved."""
    found: list[_Chain] = []
    latest: dict[int | None, _Chain] = {}  # by rank
    inside: set[int | None] = set()
    before: dict[int | None, str] = {}  # the line before, if it is not empty
    for index, line in enumerate(lines):
        prefix = _PREFIX.match(line)
        rank = int((prefix[1] or prefix[2])[:9]) if prefix else None
        text = line[prefix.end() :] if prefix else line
        previous = before.get(rank, "")
        if not text:
            continue
        before[rank] = text
        # A syntax error has no heading, and the heading of a long traceback may lie before this output.
        if text.endswith(_TRACEBACK) or (rank not in inside and _FRAME.match(text)):
            inside.add(rank)
            if previous in _LINKS and rank in latest and latest[rank].last:
                latest[rank].link = latest[rank].link or _LINKS[previous]
            else:
                latest[rank] = _Chain(rank=rank, is_aside=previous.startswith(_ASIDE), start=index)
        elif rank in inside and (exception := _EXCEPTION.fullmatch(text[:_MAX_LENGTH].removeprefix("  | "))):
            inside.remove(rank)
            chain = latest[rank]
            chain.last = f"{exception[1]}: {exception[2]}" if exception[2] else exception[1]
            chain.end = index
            if not chain.first:
                chain.first = chain.last
                found.append(chain)
    return found
