"""Follows an objective's source along all of its branches at once, to find what it suggests and when.

It is an abstract interpreter: constants and suggestions have values, and whatever would take real work is unknown.
A statement runs under a guard, which is the condition on suggested values under which Python would reach it.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from types import MethodType
from typing import Any

from besom.spec.starter.optuna.branching import Branching
from besom.spec.starter.optuna.recorder import Recorder
from besom.spec.starter.optuna.sources import REARRANGING, attribute_of, closure_of, is_pure, method_of
from besom.spec.starter.optuna.values import (
    TRIAL,
    UNKNOWN,
    Closure,
    Formula,
    Guard,
    Instance,
    Method,
    Scope,
    is_concrete,
    reaches_trial,
)

_MOST_STEPS = 400_000
_MOST_DEPTH = 12
_MOST_ITEMS = 256  # of a loop; of a longer one, these and the last are followed
_OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.LShift: ("", operator.lshift),
    ast.Is: ("", operator.is_),
    ast.IsNot: ("", operator.is_not),
    ast.In: ("", lambda item, items: item in items),
    ast.NotIn: ("", lambda item, items: item not in items),
}
_SMALL = (str, int, float, bool, type(None), list, tuple, dict, set, frozenset, range)
_READING_METHODS = ("copy", "get", "index", "items", "keys", "values")


class TooLong(Exception):
    """The source has more paths than can be followed."""


@dataclass
class _Frame:
    """One call. `flow` says, case by case, whether it runs on, or has left by "continue", "break" or "return"."""

    scope: Scope
    guard: Guard
    flow: Any = "run"
    result: Any = None
    doubt: int = 0  # how many of the enclosing branches and loops may or may not run
    may_have_returned: bool = False
    returns: list[Any] = field(default_factory=list)


class Tracer:
    """Follows calls, and passes those of the trial's methods to a recorder."""

    def __init__(self) -> None:
        self._branching = Branching()
        self.recorder = Recorder(self._branching)
        self._frames = [_Frame(Scope({}), {})]
        self._changed: dict[int, Any] = {}  # collections that have been changed in unknown ways, by their ids
        self._steps = 0
        self._last_returns: list[Any] = []

    def trace(self, objective: Any) -> list[Any]:
        """Follow an objective, and return the value of each `return` in it."""
        self._call(objective, [TRIAL], {})
        return self._last_returns

    @property
    def _frame(self) -> _Frame:
        return self._frames[-1]

    def _run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._while_running(partial(self._execute, statement))

    def _while_running(self, action: Callable[[], object]) -> None:
        running = self._branching.each(self._frame.flow, lambda flow: flow == "run")
        self._branching.each(running, lambda runs: action() if runs else None)

    def _execute(self, node: ast.stmt) -> None:
        frame = self._frame
        match node:
            case ast.Assign(targets, value):
                assigned = self._value(value)
                for target in targets:
                    self._assign(target, assigned)
            case ast.AnnAssign(target, _, value) if value:
                self._assign(target, self._value(value))
            case ast.AugAssign(target, op, value):
                self._assign(target, self._operate(op, self._value(target), self._value(value)))
            case ast.If(test, body, orelse):
                self._branch(self._value(test), lambda: self._run(body), lambda: self._run(orelse))
            case ast.For(target, items, body, orelse):
                self._loop(target, self._value(items), lambda: self._run(body))
                self._maybe(lambda: self._run(orelse))
            case ast.While(test, body):
                self._forget_assigned(node)
                self._value(test)
                self._maybe(lambda: self._run(body))
            case ast.With(items, body):
                for item in items:
                    self._value(item.context_expr)
                    if item.optional_vars:
                        self._assign(item.optional_vars, UNKNOWN)
                self._run(body)
            case ast.Try(body, handlers, orelse, finalbody):
                self._run([*body, *orelse])
                for handler in handlers:
                    self._maybe(partial(self._run, handler.body))
                self._run(finalbody)
            case ast.Match(subject, cases):
                self._match(self._value(subject), cases)
            case ast.FunctionDef(name):
                self._store(frame.scope.variables, name, self._closure(node))
            case ast.Return(value):
                result = self._value(value) if value else None
                frame.returns.append(result)
                frame.may_have_returned |= bool(frame.doubt)
                result = UNKNOWN if frame.may_have_returned else result
                frame.result = self._branching.merged(result, frame.result, frame.guard)
                self._leave("return")
            case ast.Raise():
                self._leave("return")
            case ast.Break() | ast.Continue():
                self._leave("break" if isinstance(node, ast.Break) else "continue")
            case ast.Expr(value):
                self._value(value)
            case ast.Import(names) | ast.ImportFrom(_, names):
                for alias in names:
                    self._store(frame.scope.variables, alias.asname or alias.name, UNKNOWN)

    def _leave(self, flow: str) -> None:
        frame = self._frame
        if not frame.doubt:
            frame.flow = self._branching.merged(flow, frame.flow, frame.guard)

    def _resume_after(self, flow: str) -> None:
        frame = self._frame
        resumed = self._branching.each(frame.flow, lambda each: "run" if each == flow else each)
        frame.flow = self._branching.merged(resumed, frame.flow, frame.guard) if resumed is not frame.flow else resumed

    def _maybe(self, action: Callable[[], object]) -> Any:
        """Follow code that may not run. What it assigns is unknown afterwards."""
        frame = self._frame
        before = dict(frame.scope.variables)
        frame.doubt += 1
        action()
        frame.doubt -= 1
        for name, value in before.items():
            if frame.scope.variables[name] is not value and not reaches_trial(frame.scope.variables[name]):
                frame.scope.variables[name] = UNKNOWN
        return UNKNOWN

    def _forget_assigned(self, node: ast.AST) -> None:
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                self._frame.scope.variables[each.id] = UNKNOWN

    def _branch(self, test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        def follow(is_true: Any) -> Any:
            if is_true is not UNKNOWN:
                return if_true() if is_true else if_false()
            self._maybe(if_true)
            return self._maybe(if_false)

        return self._branching.each(self._truth(test), follow)

    def _truth(self, value: Any) -> Any:
        def truth(case: Any) -> Any:
            if isinstance(case, Formula):
                return self._branching.truth(case)
            if case is TRIAL:
                return True
            return bool(case) if isinstance(case, _SMALL) and id(case) not in self._changed else UNKNOWN

        return self._branching.each(value, truth)

    def _match(self, subject: Any, cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        first, *others = cases
        patterns = first.pattern.patterns if isinstance(first.pattern, ast.MatchOr) else [first.pattern]
        matches: Any = UNKNOWN
        if all(isinstance(each, ast.MatchValue) for each in patterns):
            matches = self._operate(ast.In(), subject, [self._value(each.value) for each in patterns])  # type: ignore[attr-defined]
        elif isinstance(first.pattern, ast.MatchAs) and not (first.pattern.pattern or first.pattern.name):
            matches = True
        matches = UNKNOWN if first.guard else matches
        self._branch(matches, lambda: self._run(first.body), lambda: self._match(subject, others))

    def _loop(self, target: ast.expr, items: Any, body: Callable[[], object]) -> bool:
        """Follow a loop, and return whether all of its turns are known."""
        is_complete = True

        def turn(item: Any) -> None:
            self._assign(target, item)
            body()
            self._resume_after("continue")

        def follow(case: Any) -> None:
            nonlocal is_complete
            listed = self._items(case)
            is_complete &= listed is not None and len(listed) <= _MOST_ITEMS
            if listed is None:
                self._maybe(partial(turn, UNKNOWN))
            for item in listed or ():
                self._while_running(partial(turn, item))
            self._resume_after("break")

        self._branching.each(items, follow)
        return is_complete

    def _items(self, value: Any) -> list[Any] | None:
        is_array = type(value).__name__ == "ndarray" and value.ndim == 1
        if id(value) in self._changed or not (is_array or isinstance(value, list | tuple | range | dict | str | set)):
            return None
        if not isinstance(value, dict | set) and len(value[: _MOST_ITEMS + 1]) > _MOST_ITEMS:  # a range may be vast
            return [*value[:_MOST_ITEMS], value[-1]]
        return list(value)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._store(self._frame.scope.variables, name, value)
            case ast.Tuple(parts) | ast.List(parts):
                has_star = any(isinstance(part, ast.Starred) for part in parts)
                for index, part in enumerate(parts):
                    self._assign(part, UNKNOWN if has_star else self._item(value, index))
            case ast.Starred(inner):
                self._assign(inner, UNKNOWN)
            case ast.Subscript(owner, key):
                self._branching.combine([self._value(owner), self._value(key)], partial(self._store_item, value))
            case ast.Attribute(owner, name):
                instance = self._value(owner)
                if isinstance(instance, Instance):
                    self._store(instance.attributes, name, value)

    def _store_item(self, value: Any, owner: Any, key: Any) -> None:
        if type(owner) is dict and isinstance(key, str | int):
            self._store(owner, key, UNKNOWN if self._frame.doubt and key in owner else value)
        elif isinstance(owner, list | dict):
            self._changed[id(owner)] = owner

    def _store(self, variables: dict[Any, Any], name: Any, value: Any) -> None:
        since = self._frame.guard if variables is self._frame.scope.variables else {}
        variables[name] = self._branching.merged(value, variables[name], since) if name in variables else value

    def _value(self, node: ast.expr) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise TooLong
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._look_up(name)
            case ast.Attribute(owner, name):
                return self._branching.each(self._value(owner), lambda case: self._attribute(case, name))
            case ast.Subscript(owner, key):
                return self._item(self._value(owner), self._value(key))
            case ast.Slice(lower, upper, step):
                return self._compute(slice, [self._value(each) if each else None for each in (lower, upper, step)])
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                items = self._unpacked(parts)
                return UNKNOWN if items is None else tuple(items) if isinstance(node, ast.Tuple) else items
            case ast.Dict(keys, values):
                return self._table([self._value(key) if key else UNKNOWN for key in keys], values)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._operate(op, self._value(left), self._value(right))
            case ast.Compare(left, [op, *ops], [middle, *others]):
                chain = [ast.Compare(left, [op], [middle]), ast.Compare(middle, ops, others)]
                return self._value(ast.BoolOp(ast.And(), list(chain)))
            case ast.UnaryOp(ast.Not(), operand):
                return self._branch(self._value(operand), lambda: False, lambda: True)
            case ast.UnaryOp(ast.USub(), operand):
                return self._operate(ast.Sub(), 0, self._value(operand))
            case ast.BoolOp(op, [first, *others]):
                left_value = self._value(first)
                rest = ast.BoolOp(op, others) if len(others) > 1 else others[0]
                branches = [lambda: self._value(rest), lambda: self._short_circuit(left_value, op)]
                return self._branch(left_value, *(branches if isinstance(op, ast.And) else branches[::-1]))
            case ast.IfExp(test, body, orelse):
                return self._branch(self._value(test), lambda: self._value(body), lambda: self._value(orelse))
            case ast.NamedExpr(target, value):
                self._assign(target, self._value(value))
                return self._value(target)
            case ast.JoinedStr(parts):
                return self._compute(lambda *texts: "".join(texts), [self._value(part) for part in parts])
            case ast.FormattedValue(value, conversion, form):
                convert: Any = {ord("r"): repr, ord("s"): str}.get(conversion, lambda each: each)
                parts_of_field = [self._value(value), self._value(form) if form else ""]
                return self._compute(lambda each, spec: format(convert(each), spec), parts_of_field)
            case ast.Lambda():
                return self._closure(node)
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Call():
                return self._call_node(node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._value(child)
        return UNKNOWN

    def _short_circuit(self, value: Any, op: ast.boolop) -> Any:
        return self._branching.each(value, lambda case: isinstance(op, ast.Or) if isinstance(case, Formula) else case)

    def _look_up(self, name: str) -> Any:
        scope: Scope | None = self._frame.scope
        while scope and name not in scope.variables:
            scope = scope.outer
        return scope.variables[name] if scope else UNKNOWN

    def _attribute(self, owner: Any, name: str) -> Any:
        if owner is TRIAL and name == "params":
            return dict(self.recorder.values)
        if owner is TRIAL and not name.startswith(("suggest_", "report", "should_prune")):
            return UNKNOWN
        if owner is TRIAL or type(owner) in (str, list, dict):
            return Method(owner, name)
        if isinstance(owner, Instance):
            return owner.attributes[name] if name in owner.attributes else method_of(owner.cls, name, owner)
        return attribute_of(owner, name) if is_concrete(owner) else UNKNOWN

    def _item(self, owner: Any, key: Any) -> Any:
        def item(collection: Any, index: Any) -> Any:
            is_known = isinstance(collection, _SMALL) and id(collection) not in self._changed
            return _attempt(operator.getitem, collection, index) if is_known else UNKNOWN

        return self._branching.combine([owner, self._branching.expanded(key)], item)

    def _unpacked(self, parts: Sequence[ast.expr]) -> list[Any] | None:
        """Return the values of some expressions, or None if one that is starred is unknown."""
        groups = [
            self._items(self._value(part.value)) if isinstance(part, ast.Starred) else [self._value(part)]
            for part in parts
        ]
        return None if any(group is None for group in groups) else [item for group in groups for item in group or ()]

    def _table(self, keys: Sequence[Any], nodes: Sequence[ast.expr]) -> dict[Any, Any]:
        """Build a dict or keyword arguments. An unknown key is that of `**`, or one that cannot be known."""
        table: dict[Any, Any] = {}
        for key, node in zip(keys, nodes, strict=True):
            value = self._value(node)
            if isinstance(key, str | int | float | None):
                table[key] = value
            elif type(value) is dict and id(value) not in self._changed:
                table |= value
            else:
                self._changed[id(table)] = table
        return table

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp) -> Any:
        guard = self._branching.guard
        results: list[Any] = []
        is_known = True

        def follow(generators: list[ast.comprehension], tests: list[ast.expr]) -> None:
            nonlocal is_known
            if tests:
                self._branch(self._value(tests[0]), lambda: follow(generators, tests[1:]), lambda: None)
            elif generators:
                first, *others = generators
                is_complete = self._loop(first.target, self._value(first.iter), lambda: follow(others, first.ifs))
                is_known &= is_complete
            else:
                is_known &= self._branching.guard == guard and not self._frame.doubt
                parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                results.append([self._value(part) for part in parts])

        with self._entering(Scope({}, self._frame.scope)):
            follow(node.generators, [])
        if not is_known:
            return UNKNOWN
        return _attempt(dict, results) if isinstance(node, ast.DictComp) else [item for (item,) in results]

    def _operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        if type(op) not in _OPERATORS:
            return UNKNOWN
        symbol, function = _OPERATORS[type(op)]
        if isinstance(op, ast.Is | ast.IsNot) and right is None:
            return self._branching.each(left, lambda case: case if case is UNKNOWN else function(case, None))

        def operate(first: Any, second: Any) -> Any:
            formula = _formula(f"({{}} {symbol} {{}})", [first, second]) if symbol else None
            if formula:
                return formula
            if isinstance(first, str) and type(second) is tuple:  # "units_%d_%d" % (block, layer)
                return self._compute(lambda *items: function(first, items), second)
            return self._compute(function, [first, second])

        return self._branching.combine([left, right], operate)

    def _compute(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Call a pure function, in each case in which its arguments are known."""

        def compute(*cases: Any) -> Any:
            is_known = all(is_concrete(case) and id(case) not in self._changed for case in cases)
            is_data = any(getattr(type(case), "shape", None) is not None and case.shape != () for case in cases)
            return _attempt(function, *cases) if is_known and not is_data else UNKNOWN

        return self._branching.combine([self._branching.expanded(each) for each in arguments], compute)

    def _closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        pairs = [
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        return Closure(node, self._frame.scope, {each.arg: self._value(default) for each, default in pairs if default})

    def _call_node(self, node: ast.Call) -> Any:
        callee = self._value(node.func)
        arguments = self._unpacked(node.args)
        keywords = self._table([each.arg or UNKNOWN for each in node.keywords], [each.value for each in node.keywords])
        is_complete = arguments is not None and id(keywords) not in self._changed

        def call(function: Any) -> Any:
            if isinstance(function, Method) and function.owner is TRIAL:
                given = [self._known(each) for each in arguments or ()]
                named = {name: self._known(each) for name, each in keywords.items()}
                return self.recorder.call(function.name, given if is_complete else [], named, ast.unparse(node))
            if not is_complete and not reaches_trial([arguments, keywords]):
                return UNKNOWN
            return self._call(function, arguments or [], keywords)

        return self._branching.each(callee, call)

    def _known(self, value: Any) -> Any:
        return UNKNOWN if id(value) in self._changed else value

    def _call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if function is UNKNOWN or isinstance(function, Formula):
            return UNKNOWN
        if isinstance(function, Closure):
            return self._follow(function, arguments, keywords)
        if isinstance(function, Method):
            return self._call_method(function.owner, function.name, arguments, keywords)
        if isinstance(function, Instance):
            return self._call(method_of(function.cls, "__call__", function), arguments, keywords)
        if isinstance(function, MethodType):
            return self._call(function.__func__, [function.__self__, *arguments], keywords)
        if isinstance(function, partial):
            return self._call(function.func, [*function.args, *arguments], function.keywords | keywords)
        if is_pure(function):
            return self._call_pure(function, arguments, keywords)
        given = [*arguments, *keywords.values()]
        if not reaches_trial(given):
            return UNKNOWN
        if isinstance(function, type):
            self.recorder.has_pruning_callback |= "Prun" in function.__name__
            instance = Instance(function)
            initializer = closure_of(attribute_of(function, "__init__"))
            if initializer:
                self._follow(initializer, [instance, *arguments], keywords)
            else:  # a dataclass, whose __init__ is generated
                instance.attributes = dict(zip(getattr(function, "__match_args__", ()), arguments, strict=False))
                instance.attributes |= keywords
            return instance
        closure = closure_of(function)
        if closure:
            return self._follow(closure, arguments, keywords)
        call = closure_of(attribute_of(type(function), "__call__"))
        return self._follow(call, [function, *arguments], keywords) if call else UNKNOWN

    def _call_pure(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if any(function is each for each in REARRANGING):

            def rearrange(*cases: Any) -> Any:
                if function is len and type(cases[0]).__name__ in ("ndarray", "DataFrame"):
                    return len(cases[0])
                if any(not isinstance(case, int) and self._items(case) is None for case in cases):
                    return UNKNOWN
                result = _attempt(function, *cases, **keywords)
                return list(islice(result, _MOST_ITEMS + 1)) if isinstance(result, Iterator) else result

            return self._branching.combine(arguments, rearrange)
        if function in (abs, min, max, int, float, round) and not keywords:
            formula = _formula(f"{function.__name__}({', '.join(['{}'] * len(arguments))})", arguments)
            if formula:
                return formula
        count = len(arguments)
        return self._compute(
            lambda *cases: function(*cases[:count], **dict(zip(keywords, cases[count:], strict=True))),
            [*arguments, *keywords.values()],
        )

    def _call_method(self, owner: Any, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Call a method of a str, a list or a dict."""
        if isinstance(owner, str):
            return self._call_pure(getattr(owner, name, None), arguments, keywords)
        if id(owner) in self._changed:
            return UNKNOWN
        if name in _READING_METHODS:
            result = self._branching.combine(arguments, partial(_attempt, getattr(owner, name, None)))
            return list(result) if name in ("items", "keys", "values") and result is not UNKNOWN else result
        if name == "update" and all(type(each) is dict and id(each) not in self._changed for each in arguments):
            for table in (*arguments, keywords):
                for key, value in list(table.items()):
                    self._store_item(value, owner, key)
        elif name == "append" and not (self._branching.guard or any(frame.doubt for frame in self._frames)):
            owner.extend(arguments)
        else:
            self._changed[id(owner)] = owner
        return UNKNOWN

    def _follow(self, closure: Closure, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if len(self._frames) > _MOST_DEPTH:
            return UNKNOWN
        signature = closure.node.args
        positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        names = [*positional, *(each.arg for each in signature.kwonlyargs)]
        variables = dict.fromkeys(names, UNKNOWN) | closure.defaults | dict(zip(positional, arguments, strict=False))
        variables |= {name: value for name, value in keywords.items() if name in names}
        if signature.vararg:
            variables[signature.vararg.arg] = tuple(arguments[len(positional) :])
        if signature.kwarg:
            variables[signature.kwarg.arg] = {name: value for name, value in keywords.items() if name not in names}
        body = closure.node.body
        with self._entering(Scope(variables, closure.scope)) as frame:
            self._run(body if isinstance(body, list) else [ast.Return(body)])
        self._last_returns = frame.returns
        return frame.result

    @contextmanager
    def _entering(self, scope: Scope) -> Iterator[_Frame]:
        self._frames.append(_Frame(scope, self._branching.guard))
        try:
            yield self._frame
        finally:
            self._frames.pop()


def _formula(template: str, operands: Sequence[Any]) -> Formula | None:
    """Return a calculation on suggested numbers, or None if it has none of them, or has other things than numbers."""
    formulas = [each for each in operands if isinstance(each, Formula)]
    if not formulas or not all(isinstance(each, Formula) or type(each) in (int, float) for each in operands):
        return None
    texts = [each.text if isinstance(each, Formula) else f"({each})" if each < 0 else str(each) for each in operands]
    text = template.format(*texts)
    if len(text) > 200 or not all(isinstance(each, Formula) or abs(each) < 1e300 for each in operands):
        return None
    return Formula(text, frozenset().union(*(each.names for each in formulas)))


def _attempt(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except Exception:  # a branch that is never taken may well be wrong
        return UNKNOWN
