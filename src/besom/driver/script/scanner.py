"""Reading a script's statements, and those of the user's functions that they call, for what they set up."""

from __future__ import annotations

import ast
import inspect
import os
import sys
from collections.abc import Callable, ItemsView, KeysView, MutableMapping, Sequence, ValuesView
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import resolve_name
from types import FunctionType, MethodType
from typing import Any

from besom.driver.script.calls import Effect, effect_of, is_process_local, is_standard
from besom.driver.script.changes import (
    MUTATING_METHODS,
    ChangeIndex,
    access_path,
    declared_global,
    nodes_run,
    passed_paths,
)
from besom.driver.script.definitions import registering_code
from besom.driver.script.scopes import CONTAINERS, FunctionScope, ScriptScope
from besom.driver.script.statements import Statement, blocks, is_users_function, is_users_module, place_of
from besom.driver.script.steps import StepList
from besom.driver.script.values import Evaluator, Reference, Value, value_of
from besom.engine.sources.syntax import SyntaxTrees
from besom.engine.sources.volatile import volatile_assignments

_MAX_DEPTH = 6  # of calls within calls
_MAX_STATEMENTS = 20_000  # that are read inside functions and loops
_MAX_UNROLLED = 200  # rounds of a loop
_SIZED = (list, tuple, range, dict, ItemsView, KeysView, ValuesView)
_CONDITIONAL_EXPRESSIONS = (ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass
class _Frame:
    """Where the scanner stands: in the script, or in a function that it called."""

    scope: ScriptScope | FunctionScope
    file: str
    is_certain: bool = True  # that the statement ran
    in_running_loop: bool = False  # whose earlier rounds may have taken other branches
    in_try: bool = False
    has_returned: bool = False
    result: Value | None = None
    lazy_globals: set[str] = field(default_factory=set)  # which a trial fills itself, with all that goes with that
    call_results: dict[ast.Call, Value | None] = field(default_factory=dict)

    @property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.scope, self.call_results)


class SetUpScanner:
    """Turns the statements that have run into steps for a trial. It runs none of them.

    Args:
        statements: Those of the script, in order.
        target: The sweep's function, whose set-up a trial does itself.
        pickled: Its pickle.

    Attributes:
        found: The steps.
        unrecognised: The calls into libraries that may or may not be set-up, each with its place.
    """

    def __init__(self, statements: Sequence[Statement], target: Callable[..., Any] | None, pickled: bytes) -> None:
        self.found = StepList()
        self.unrecognised: list[str] = []
        self._statements = statements
        self._pickled = pickled
        self._trees = SyntaxTrees()
        self._entered: list[Any] = [inspect.unwrap(getattr(target, "func", target))] if target else []
        self._statements_left = _MAX_STATEMENTS
        self._set_in_this_round: set[str] = set()  # of a loop that is under way
        self._changes = ChangeIndex([statement.node for statement in statements if statement.is_certain])
        self._volatile = volatile_assignments([statement.node for statement in statements])
        self._script = ScriptScope(vars(sys.modules["__main__"]), self._changes, self._volatile)

    def scan(self) -> None:
        """Read the statements."""
        scope = self._script
        depth = len(self._entered)
        position = 0
        for statement in self._statements:
            if statement.values is not scope.current:
                scope = ScriptScope(statement.values, self._changes, self._volatile, outer=scope)
            scope.position = position
            self._script.position = position
            frame = _Frame(scope, statement.file, statement.is_certain, statement.in_running_loop)
            try:
                self._scan(statement.node, frame)
            except Exception as error:  # even looking at the user's objects may run their code
                self.found.failures[place_of(statement.file, statement.node)] = f"besom cannot read it ({error!r})"
                del self._entered[depth:]
            position += statement.is_certain

    def _scan_block(self, block: list[ast.stmt], frame: _Frame, is_certain: bool = True) -> None:
        was_certain = frame.is_certain
        frame.is_certain &= is_certain
        for node in block:
            self._statements_left -= 1
            if frame.has_returned:
                break
            if self._statements_left < 0:
                self.found.failures["the rest of the script"] = "it is too long to read"
                break
            self._scan(node, frame)
        # After a `return` that may have been taken, the rest of the function may not have run.
        may_have_left = not frame.is_certain and any(map(_has_return, block))
        frame.is_certain = was_certain and not may_have_left

    def _scan(self, node: ast.stmt, frame: _Frame) -> None:
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.expr | ast.withitem) and not hasattr(node, "decorator_list"):
                self._scan_calls(part, node, frame)
        match node:
            case ast.Import() | ast.ImportFrom():
                self._scan_import(node, frame)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._scan_definition(node, frame)
            case ast.Assign(targets, source):
                value = frame.evaluator.locate(source)
                for target in targets:
                    self._assign(target, value, node, frame)
            case ast.AnnAssign(target, _, ast.expr() as source):
                self._assign(target, frame.evaluator.locate(source), node, frame)
            case ast.AugAssign(target):
                self._assign(target, None, node, frame)
            case ast.Delete(targets):
                for target in targets:
                    if isinstance(target, ast.Subscript):
                        self._copy_container(target.value, None, node, frame)
            case ast.Return(source) if frame.is_certain:
                frame.result = frame.evaluator.locate(source) if source else None
                frame.has_returned = True
            case ast.If():
                self._scan_if(node, frame)
            case ast.For():
                self._scan_for(node, frame)
            case ast.With():
                self._scan_with(node, frame)
            case ast.Try():
                self._scan_try(node, frame)
            case _:
                self._scan_uncertain(node, frame)

    def _scan_uncertain(self, node: ast.stmt, frame: _Frame) -> None:
        """Read a statement whose blocks ran any number of times."""
        for part in nodes_run(node):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                frame.scope.assigned[part.id] = None
        for block in blocks(node):
            self._scan_block(block, frame, is_certain=False)

    def _scan_if(self, node: ast.If, frame: _Frame) -> None:
        test = frame.evaluator.evaluate(node.test)
        is_true = None
        with suppress(Exception):  # an array has no truth value
            is_true = bool(test.content) if test else None
        if is_true is None:
            self._scan_uncertain(node, frame)
            return
        self._scan_block(node.body if is_true else node.orelse, frame)
        if frame.in_running_loop:
            assigned = dict(frame.scope.assigned)
            self._scan_block(node.orelse if is_true else node.body, replace(frame, is_certain=False))
            frame.scope.assigned = assigned

    def _scan_for(self, node: ast.For, frame: _Frame) -> None:
        items = frame.evaluator.evaluate(node.iter)
        has_jump = any(isinstance(part, ast.Break | ast.Continue) for part in nodes_run(node))
        is_known = items is not None and isinstance(items.content, _SIZED) and len(items.content) <= _MAX_UNROLLED
        is_affordable = self._statements_left > _MAX_STATEMENTS / 2
        if items is None or not is_known or has_jump or not is_affordable:
            self._scan_uncertain(node, frame)
            return
        for item in list(items.content):
            self._assign(node.target, replace(value_of(item), is_volatile=items.is_volatile), node, frame)
            self._scan_block(node.body, frame)
        self._scan_block(node.orelse, frame)

    def _scan_with(self, node: ast.With, frame: _Frame) -> None:
        managers = [ast.unparse(item.context_expr).partition("(")[0].rpartition(".")[2] for item in node.items]
        if "catch_warnings" in managers:
            return
        for item in node.items:
            if item.optional_vars:
                self._assign(item.optional_vars, None, node, frame)
        # Most other context managers put settings back as they end.
        self._scan_block(node.body, frame, is_certain=set(managers) <= {"open", "suppress"})

    def _scan_try(self, node: ast.Try, frame: _Frame) -> None:
        was_in_try = frame.in_try
        frame.in_try |= bool(node.handlers)
        self._scan_block([*node.body, *node.orelse], frame)
        frame.in_try = was_in_try
        for handler in node.handlers:
            self._scan_block(handler.body, frame, is_certain=False)
        has_returned = frame.has_returned
        frame.has_returned = False
        self._scan_block(node.finalbody, frame)
        frame.has_returned |= has_returned

    def _scan_import(self, node: ast.Import | ast.ImportFrom, frame: _Frame) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.Import):
                module = alias.name
                source = alias.name if alias.asname else name
                value = value_of(sys.modules[source]) if source in sys.modules else None
            else:
                module = _absolute_module(node, frame)
                value = _imported_name(module, alias.name)
                if f"{module}.{alias.name}" in sys.modules:
                    module = f"{module}.{alias.name}"
            if module not in sys.modules:  # it failed, or lies in a branch that was not taken
                continue
            frame.scope.assigned[name] = value
            if not is_standard(module) and not is_process_local(module) and module != "__main__":
                self.found.add_import(module, frame.file, node)

    def _scan_definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, frame: _Frame) -> None:
        scope = frame.scope
        if isinstance(scope, FunctionScope) or node.name not in scope.current:
            scope.assigned[node.name] = None
            return
        scope.assigned[node.name] = Value(scope.current[node.name])
        if code := registering_code(node, scope.current[node.name], frame.evaluator, self._pickled):
            variables = {}
            for name, content in scope.current.items():
                assigned = scope.assigned.get(name)
                variables[name] = assigned if assigned and assigned.content is content else Value(content)
            self.found.add_code(code, variables, frame.file, node)
            self.found.settings[f"definition of {node.name}"] = ast.unparse(node)

    def _assign(self, target: ast.expr, value: Value | None, node: ast.stmt, frame: _Frame) -> None:
        match target:
            case ast.Name(name):
                self._assign_variable(name, value, node, frame)
            case ast.Tuple(parts) | ast.List(parts):
                items = value.content if value and not value.is_outdated else None
                fits = isinstance(items, tuple | list) and len(items) == len(parts)
                for index, part in enumerate(parts):
                    item = replace(value, content=items[index], reference=None) if value and fits and items else None
                    self._assign(part, item, node, frame)
            case ast.Starred(inner):
                self._assign(inner, None, node, frame)
            case ast.Attribute() | ast.Subscript():
                self._assign_part(target, value, node, frame)

    def _assign_variable(self, name: str, value: Value | None, node: ast.stmt, frame: _Frame) -> None:
        scope = frame.scope
        scope.assigned[name] = value if frame.is_certain or (value and value.reference) else None
        if isinstance(scope, ScriptScope) or name not in scope.global_names:
            return
        if scope.module is None:
            scope.script.assigned[name] = scope.assigned[name]
        elif name not in frame.lazy_globals and (variable := _imported_name(scope.module.module, name)):
            self._copy(variable, value, node, frame)

    def _assign_part(
        self, target: ast.Attribute | ast.Subscript, value: Value | None, node: ast.AST, frame: _Frame
    ) -> None:
        owner = frame.evaluator.locate(target.value)
        part = frame.evaluator.locate(target)
        if owner and owner.content is os.environ:
            # Trials inherit it, except on a Ray cluster. A computed value may be a secret, and so is not stored.
            if part and isinstance(getattr(node, "value", None), ast.Constant) and part.reference:
                self.found.add_copy(part.reference, part.content, in_place=False, file=frame.file, node=node)
                self._note_setting(part.reference.name, value, node, frame)
        elif owner and owner.reference and part and part.reference:
            accessor = f".{target.attr}" if isinstance(target, ast.Attribute) else None
            reference = owner.reference.followed_by(accessor) if accessor else part.reference
            self._copy(replace(part, reference=reference), value, node, frame)
        else:
            self._copy_container(target.value, value, node, frame)

    def _copy_container(self, expression: ast.expr, value: Value | None, node: ast.AST, frame: _Frame) -> None:
        """Send the whole of what an expression names, since the part that a statement changes is unknown."""
        container = frame.evaluator.locate(expression)
        while container is None and isinstance(expression, ast.Attribute | ast.Subscript):
            expression = expression.value
            container = frame.evaluator.locate(expression)
        if container is None or container.reference is None:
            if path := access_path(expression):  # one of the script's own objects, which no longer is as assigned
                frame.scope.assigned[str(path[0])] = None
        elif container.content is os.environ or is_process_local(container.reference.name):
            return
        elif is_users_module(container.reference.module) and container.reference.accessors:
            self._copy(container, value, node, frame, in_place=isinstance(container.content, CONTAINERS))
        elif frame.is_certain or isinstance(container.content, MutableMapping):
            self.found.failures[place_of(frame.file, node)] = "besom cannot tell what it changes"

    def _copy(self, variable: Value, value: Value | None, node: ast.AST, frame: _Frame, in_place: bool = False) -> None:
        reference = variable.reference
        assert reference
        is_cache = isinstance(frame.scope, FunctionScope) and "cache" in reference.accessors.lower()
        if not is_process_local(reference.name) and not is_cache:
            self.found.add_copy(reference, variable.content, in_place, frame.file, node)
            self._note_setting(f"{reference.name} {ast.unparse(node) if in_place else ''}", value, node, frame)

    def _note_setting(self, key: str, value: Value | None, node: ast.AST, frame: _Frame) -> None:
        """Record what something is set to. If its value is unknown or volatile, the statement stands for it."""
        if not frame.is_certain:
            key = f"{key} {ast.unparse(node)}"
        is_alike_in_every_run = value is not None and not value.is_volatile and not value.is_outdated
        self.found.settings[key] = value.content if value and is_alike_in_every_run else ast.unparse(node)

    def _scan_calls(self, expression: ast.AST, statement: ast.stmt, frame: _Frame) -> None:
        parts = list(nodes_run(expression))
        conditional = [part for part in parts if isinstance(part, _CONDITIONAL_EXPRESSIONS)]
        uncertain = {inner for part in conditional for inner in ast.walk(part)}
        for part in parts:
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store) and part in uncertain:
                frame.scope.assigned[part.id] = None
        for call in parts:
            if isinstance(call, ast.Call):
                is_statement = isinstance(statement, ast.Expr) and statement.value is call
                self._scan_call(call, is_statement, replace(frame, is_certain=False) if call in uncertain else frame)

    def _scan_call(self, call: ast.Call, is_statement: bool, frame: _Frame) -> None:
        evaluator = frame.evaluator
        callee = evaluator.locate(call.func)
        owner = evaluator.locate(call.func.value) if isinstance(call.func, ast.Attribute) else None
        if callee and is_users_function(callee.content):
            frame.call_results[call] = self._scan_function(call, callee, owner, frame)
        elif callee and callee.content is setattr and len(call.args) == 3:
            name = evaluator.evaluate(call.args[1])
            if name and isinstance(name.content, str) and name.content.isidentifier():
                target = ast.Attribute(call.args[0], name.content)
                self._assign_part(target, evaluator.locate(call.args[2]), call, frame)
            else:
                self._copy_container(call.args[0], None, call, frame)
        elif isinstance(call.func, ast.Attribute) and call.func.attr in MUTATING_METHODS and _is_container(owner):
            if owner and owner.reference and not is_users_module(owner.reference.module) and callee:
                self._scan_library_call(call, callee, frame)
            else:
                self._copy_container(call.func.value, evaluator.arguments(call), call, frame)
        elif callee and callee.reference:
            effect = effect_of(callee.reference.name)
            if effect is Effect.SET_UP:
                self._scan_library_call(call, callee, frame)
                return
            # Inside a function, a call that is given the function's data is work on that data.
            may_be_set_up = isinstance(frame.scope, ScriptScope) or evaluator.arguments(call) is not None
            if effect is Effect.UNKNOWN and may_be_set_up and (is_statement or _is_named_like_set_up(call)):
                self.unrecognised.append(f"{ast.unparse(call.func)}() at {place_of(frame.file, call)}")
        for path in passed_paths(call):
            passed = frame.scope.assigned.get(str(path[0]))
            if passed and passed.reference is None and isinstance(passed.content, CONTAINERS):
                frame.scope.assigned[str(path[0])] = None

    def _scan_library_call(self, call: ast.Call, callee: Value, frame: _Frame) -> None:
        assert callee.reference
        if is_process_local(callee.reference.name):
            return
        arguments = frame.evaluator.arguments(call)
        # A setter of several settings is told which by its first argument, or by its keywords.
        which = [ast.unparse(each) for each in call.args[:-1][:1]] + [keyword.arg for keyword in call.keywords]
        key = f"{callee.reference.name}{which}"
        place = place_of(frame.file, call)
        if not frame.is_certain:
            if key not in self._set_in_this_round:
                self.found.failures[place] = "besom cannot tell whether it is in force"
        elif arguments is None:
            self.found.failures[place] = "besom cannot tell what its arguments were"
        else:
            self.found.add_call(callee.reference, arguments, frame.in_try, frame.file, call)
            is_last_word = len(call.args) + len(call.keywords) == 1 and ".set_" in key
            self._note_setting(key if is_last_word else f"{key} {len(self.found.settings)}", arguments, call, frame)
            if frame.in_running_loop:
                self._set_in_this_round.add(key)

    def _scan_function(self, call: ast.Call, callee: Value, owner: Value | None, frame: _Frame) -> Value | None:
        """Read the body of one of the user's functions, and return what it returned, if that is known."""
        function = callee.content
        first: list[Value | None] = []
        if isinstance(function, type):
            function = inspect.getattr_static(function, "__init__")
            first = [None]
        elif isinstance(function, MethodType):
            first = [owner if owner and owner.content is function.__self__ else value_of(function.__self__)]
            function = function.__func__
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType) or function in self._entered or len(self._entered) > _MAX_DEPTH:
            return None
        node = self._trees.definition_of(function.__code__)
        if node is None:
            return None
        scope = FunctionScope(function, declared_global(node), self._script)
        scope.assigned |= _bind_arguments(function, call, first, frame.evaluator)
        inner = _Frame(
            scope=scope,
            file=function.__code__.co_filename,
            is_certain=frame.is_certain and not inspect.isgeneratorfunction(function),
            in_running_loop=frame.in_running_loop,
            in_try=frame.in_try,
            lazy_globals=_tested_for_emptiness(node),
        )
        self._entered.append(function)
        self._scan_block(node.body, inner)
        self._entered.pop()
        return inner.result


def _tested_for_emptiness(function: ast.AST) -> set[str]:
    """Return the variables in conditions such as `if _model is None` and `if not _ready`."""
    names = set()
    for node in ast.walk(function):
        match node.test if isinstance(node, ast.If) else None:
            case ast.Name(name) | ast.UnaryOp(ast.Not(), ast.Name(name)):
                names.add(name)
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot()]):
                names.add(name)
    return names


def _has_return(node: ast.stmt) -> bool:
    return any(isinstance(part, ast.Return) for part in nodes_run(node))


def _is_container(owner: Value | None) -> bool:
    """An unknown object counts, since it may lie inside a container that is known."""
    return owner is None or isinstance(owner.content, (*CONTAINERS, MutableMapping))


def _is_named_like_set_up(call: ast.Call) -> bool:
    name = ast.unparse(call.func).rpartition(".")[2]
    return name.startswith(("set_", "setup", "configure", "init_", "initialize"))


def _absolute_module(node: ast.ImportFrom, frame: _Frame) -> str:
    scope = frame.scope
    importer = scope.module.module if isinstance(scope, FunctionScope) and scope.module else "__main__"
    try:
        package = getattr(sys.modules[importer], "__package__", None)
        return resolve_name("." * node.level + (node.module or ""), package)
    except ImportError:  # as it was in the script, which caught that
        return ""


def _imported_name(module: str, name: str) -> Value | None:
    if not hasattr(sys.modules.get(module), name):
        return None
    content = getattr(sys.modules[module], name)
    if inspect.ismodule(content):
        return value_of(content)
    return Value(content, Reference(module, f".{name}"))


def _bind_arguments(
    function: FunctionType, call: ast.Call, first: list[Value | None], evaluator: Evaluator
) -> dict[str, Value | None]:
    """Return what a call gave to each parameter of a function. `first` holds a method's `self`."""
    is_unpacked = any(isinstance(each, ast.Starred) for each in call.args) or not all(k.arg for k in call.keywords)
    if not is_unpacked:
        positional = [evaluator.locate(argument) for argument in call.args]
        keywords = {str(keyword.arg): evaluator.locate(keyword.value) for keyword in call.keywords}
    elif arguments := evaluator.arguments(call):
        positional = [replace(arguments, content=each) for each in arguments.content[0]]
        keywords = {name: replace(arguments, content=each) for name, each in arguments.content[1].items()}
    else:
        return {}
    signature = inspect.signature(function)
    try:
        given = signature.bind(*first, *positional, **keywords).arguments
    except TypeError:  # a decorator supplies some
        return {}
    bound: dict[str, Value | None] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            values = _gathered(dict(enumerate(given.get(name, ()))))
            bound[name] = values and replace(values, content=tuple(values.content.values()))
        elif parameter.kind is parameter.VAR_KEYWORD:
            bound[name] = _gathered(given.get(name, {}))
        else:
            bound[name] = given.get(name, Value(parameter.default))
    return bound


def _gathered(values: dict[Any, Value | None]) -> Value | None:
    known = {key: value for key, value in values.items() if value and not value.is_outdated}
    if len(known) < len(values):
        return None
    contents = {key: value.content for key, value in known.items()}
    return Value(contents, is_volatile=any(value.is_volatile for value in known.values()))
