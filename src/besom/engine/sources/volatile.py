"""Values that differ at every run of a script without making it another experiment: times, ids and scratch folders."""

from __future__ import annotations

import ast
import datetime
import re
import time
from collections.abc import Collection, Iterable

from besom.engine.sources.syntax import statements_in_scope

_VOLATILE_CALL = re.compile(
    r"(time\.)?(time(_ns)?|strftime|ctime|asctime)"
    r"|(.*\.)?(perf_counter(_ns)?|monotonic(_ns)?|process_time|default_timer|now|utcnow|today"
    r"|getpid|gethostname|uuid[14]|mkdtemp|mktemp)"
)
_TIMER_NAME = re.compile(r"(?i)(^|_)(start|started|began|begin|t0|tic|since)($|_)")
_RECENT_SECONDS = 30 * 86400


def volatile_assignments(body: Iterable[ast.AST]) -> dict[str, ast.expr]:
    """Return the variables of a scope that only ever get a volatile value, each with an expression that it gets.

    An attribute is named as it is written, such as "self.start".
    """
    volatile: dict[str, ast.expr] = {}
    stable = set()
    for node in statements_in_scope(body):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if _is_volatile(node.value, volatile):
                    volatile[ast.unparse(target)] = node.value
                else:
                    stable.add(ast.unparse(target))
    return {name: expression for name, expression in volatile.items() if name not in stable}


def _is_volatile(expression: ast.expr, volatile_names: Collection[str]) -> bool:
    for node in ast.walk(expression):
        if isinstance(node, ast.Call) and _VOLATILE_CALL.fullmatch(ast.unparse(node.func)):
            return True
        if isinstance(node, ast.Name) and node.id in volatile_names:
            return True
    return False


def is_clock_reading(value: object, name: str = "") -> bool:
    """Return whether a value was evidently read from a clock: it is recent, and has more digits than anyone types.

    Args:
        value: The value.
        name: Its variable. That must suggest a timer for a reading of `perf_counter`, which may be any number.
    """
    if isinstance(value, datetime.datetime):
        return value.microsecond != 0 and abs(value.year - datetime.date.today().year) <= 1
    if type(value) is int:
        return abs(value - time.time_ns()) < _RECENT_SECONDS * 10**9
    if type(value) is not float or value == round(value, 3):
        return False
    if abs(value - time.time()) < _RECENT_SECONDS:
        return True
    return bool(_TIMER_NAME.search(name)) and max(time.perf_counter() - 3600, 10) < value <= time.perf_counter()
