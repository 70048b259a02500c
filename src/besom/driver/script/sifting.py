"""Cutting a script's statements down to the parts that set something up outside the script."""

from __future__ import annotations

import ast
import builtins
import copy
import sys
from collections.abc import Iterable
from importlib.util import resolve_name
from types import BuiltinFunctionType, FunctionType, ModuleType

from besom.driver.script.calls import Effect, effect_of, is_never_repeated, is_setter, is_standard
from besom.driver.script.statements import Statement, blocks, is_users_module

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_BINDINGS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Import, ast.ImportFrom, ast.If)
_SHARED_GETTERS = ("getlogger", "get_logger", "getcontext", "instance", "get_registry", "get_settings", "get_config")


class Sifter:
    """Takes the statements in order, and remembers what their names stand for."""

    def __init__(self, package: str | None, target_name: str, pickled_target: bytes) -> None:
        self.doubts: list[str] = []  # calls that may be set-up, but are not safe to repeat
        self.sources: dict[str, ast.stmt] = {}  # the statements that fetch a name's object from its module
        self._package, self._pickled_target = package, pickled_target
        self._paths: dict[str, str] = {}  # the dotted names of those objects
        self._handles: set[str] = set()  # names of what a library's call returned, such as a logger
        self._functions: dict[str, ast.FunctionDef] = {}
        self._entered = {target_name}  # a trial calls that itself

    def sift(self, node: ast.stmt, statement: Statement) -> list[ast.stmt]:
        """What is to be repeated of `node`, which is the statement's or lies within it."""
        match node:
            case ast.Import() | ast.ImportFrom():
                return self._imports(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._function(node, statement)
            case ast.ClassDef():
                return self._class(node, statement)
            case ast.Expr(ast.Call() as call):
                return self._call(node, call, statement)
            case ast.Assign(targets, value):
                return self._assignment(node, targets, value, statement)
            case ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, ast.expr() as value):
                return self._assignment(node, [target], value, statement)
            case ast.With():  # entering it again might empty a file
                return [kept for inner in node.body for kept in self.sift(inner, statement)]
            case ast.If() | ast.For() | ast.Try() | ast.Match():
                return self._compound(node, statement)
        return []

    def _imports(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        for alias in node.names:
            single = copy.copy(node)
            single.names = [alias]
            if isinstance(node, ast.Import):
                module = alias.name
                name = alias.asname or module.partition(".")[0]
                path = module if alias.asname else name
            else:
                try:
                    module = resolve_name("." * node.level + (node.module or ""), self._package)
                except ImportError:  # as it was in the script, which caught that
                    continue
                name = alias.asname or alias.name
                path = f"{module}.{alias.name}"
            if module in sys.modules:  # or it failed, or lies in a branch that was not taken
                self.sources[name], self._paths[name] = single, path
                self._handles.discard(name)
                if not is_standard(module) and not is_never_repeated(module):
                    kept.append(single)
        return kept

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, statement: Statement) -> list[ast.stmt]:
        self._forget(node.name)
        if isinstance(node, ast.FunctionDef):
            self._functions[node.name] = node
        return [node] if any(self._registers(each, statement) for each in node.decorator_list) else []

    def _class(self, node: ast.ClassDef, statement: Statement) -> list[ast.stmt]:
        self._forget(node.name)
        cls = statement.values.get(node.name)
        registering = [each for each in node.decorator_list if self._registers(each, statement)]
        if not isinstance(cls, type):
            return [node] if registering else []
        # Unpickling a class tells its bases of it, and they may refuse to hear of it twice.
        if _has_watchful_base(cls) and node.name.encode() not in self._pickled_target:
            return [node]
        # On the pickled class itself, so that the registry and the function agree on which class it is.
        return [ast.Expr(ast.Call(each, [ast.Name(node.name)], [])) for each in reversed(registering)]

    def _registers(self, decorator: ast.expr, statement: Statement) -> bool:
        path = self._path(decorator, statement)
        return bool(path) and (effect_of(path) is Effect.SET_UP or is_users_module(path.partition(".")[0]))

    def _call(self, node: ast.stmt, call: ast.Call, statement: Statement) -> list[ast.stmt]:
        if isinstance(call.func, ast.Name) and call.func.id in self._functions:
            return self._own_call(node, self._functions[call.func.id], statement)
        path = self._path(call.func, statement)
        if path == "builtins.setattr":
            path = path if call.args and self._path(call.args[0], statement) else ""
        if not path:
            return []
        effect = effect_of(path)
        if _root(call.func) in self._handles:  # most are the script's own data, which the pickle brings along
            return [node] if effect is Effect.SET_UP and self._is_shared(call.func) else []
        if effect is Effect.SET_UP or (effect is Effect.UNKNOWN and statement.repeatable):
            return [node]
        if effect is Effect.UNKNOWN:
            self.doubts.append(f"{ast.unparse(call.func)}() at {statement.place}")
        return []

    def _own_call(self, node: ast.stmt, function: ast.FunctionDef, statement: Statement) -> list[ast.stmt]:
        """Calls a copy of the script's function that holds only its set-up."""
        if function.name in self._entered:
            return []
        self._entered.add(function.name)
        outside = dict(self.sources), dict(self._paths), set(self._handles)
        function = copy.deepcopy(function)
        function.decorator_list = []
        kept = self._compound(function, statement)
        self.sources, self._paths, self._handles = outside
        self._entered.remove(function.name)
        return [*kept, node] if kept else []

    def _assignment(
        self, node: ast.stmt, targets: list[ast.expr], value: ast.expr, statement: Statement
    ) -> list[ast.stmt]:
        called = self._path(value.func, statement) if isinstance(value, ast.Call) else ""
        is_set_up = bool(called) and is_setter(called) and _root(value) not in self._handles
        fetched = self._path(value, statement)
        for target in targets:
            if isinstance(target, ast.Attribute | ast.Subscript):
                is_set_up |= self._is_setting(target, value, statement)
                continue
            for name in _names([target], ast.Store):
                self._forget(name)
            if isinstance(target, ast.Name) and fetched and _root(value) not in (target.id, *self._handles):
                self._paths[target.id] = fetched
                if any(isinstance(part, ast.Call) for part in ast.walk(value)):
                    self._handles.add(target.id)
                if target.id not in self._handles or self._is_shared(target):
                    self.sources[target.id] = node
        return [node] if is_set_up else []

    def _is_setting(self, target: ast.expr, value: ast.expr, statement: Statement) -> bool:
        path = self._path(target, statement)
        if path == "os.environ":  # trials inherit it, but for a Ray cluster's. A computed value may be a secret
            return isinstance(value, ast.Constant) and isinstance(getattr(target, "slice", None), ast.Constant)
        is_own = _root(target) in self._handles and not self._is_shared(target)
        return bool(path) and not is_never_repeated(path) and not is_own

    def _is_shared(self, node: ast.expr) -> bool:
        """Whether a handle is a library's own object, as `logging.getLogger()` and `ConfigStore.instance()` give."""
        getter = self._paths[_root(node)].rpartition(".")[2].lower()
        return getter.endswith(_SHARED_GETTERS)

    def _compound(self, node: ast.stmt, statement: Statement) -> list[ast.stmt]:
        """Keeps its control flow, and the assignments that its set-up reads."""
        node = copy.deepcopy(node)
        sifted = {inner: self.sift(inner, statement) for block in blocks(node) for inner in block}
        if not any(sifted.values()):
            return []
        needed = _names((kept for each in sifted.values() for kept in each), ast.Load)
        for inner in reversed(sifted):
            is_read = isinstance(inner, _BINDINGS) and not needed.isdisjoint(bound_names(inner))
            if not sifted[inner] and (is_read or _is_jump(inner)):
                sifted[inner] = [_bindings_only(inner)]
                needed |= _names(sifted[inner], ast.Load)
        for block in blocks(node):
            block[:] = [kept for inner in block for kept in sifted[inner]] or [ast.Pass()]
        return [node]

    def _forget(self, name: str) -> None:
        for table in (self.sources, self._paths, self._functions):
            table.pop(name, None)
        self._handles.discard(name)

    def _path(self, node: ast.expr, statement: Statement) -> str:
        """Such as "matplotlib.pyplot.rcParams" for `plt.rcParams["a"]`; empty if it is the script's own."""
        match node:
            case ast.Attribute(inner, name):
                return f"{path}.{name}" if (path := self._path(inner, statement)) else ""
            case ast.Subscript(inner) | ast.Call(inner):
                return self._path(inner, statement)
            case ast.Name(name):
                return self._paths.get(name) or _path_of(statement.values.get(name, vars(builtins).get(name)))
        return ""


def _path_of(value: object) -> str:
    """For what no import statement names, as after `from module import *`."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType | BuiltinFunctionType | type) and value.__module__ not in (None, "__main__"):
        return f"{value.__module__}.{value.__name__}"
    return ""


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _has_watchful_base(cls: type) -> bool:
    """Whether a base from the user's other modules keeps a registry of its subclasses, as far as can be told."""
    hooked = (base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base))
    return any(is_users_module(each.__module__) for each in (*hooked, type(cls)))


def _is_jump(node: ast.stmt) -> bool:
    return isinstance(node, _JUMPS) or (isinstance(node, ast.If) and any(map(_is_jump, node.body + node.orelse)))


def _bindings_only(node: ast.stmt) -> ast.stmt:
    if isinstance(node, ast.Return):
        return ast.Return()
    for block in blocks(node):
        kept = (inner for inner in block if isinstance(inner, _BINDINGS + _JUMPS))
        block[:] = [_bindings_only(inner) for inner in kept] or [ast.Pass()]
    return node


def _names(nodes: Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return {part.id for part in parts if isinstance(part, ast.Name) and isinstance(getattr(part, "ctx", use()), use)}


def bound_names(node: ast.stmt) -> set[str]:
    """The variables that a statement assigns or imports in its own scope."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return set()
    parts = list(ast.walk(node))
    imported = {(part.asname or part.name).partition(".")[0] for part in parts if isinstance(part, ast.alias)}
    inner = _names((part.target for part in parts if isinstance(part, ast.comprehension)), ast.Store)
    return (_names([node], ast.Store) - inner) | imported
