"""What a Python file imports and names, read from its syntax."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from besom.engine.sources.paths import names_an_output

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_STARTERS = ("Sweep", "Sweep.from_file", "wandb.sweep", "wandb.agent")
_WRITERS = ("write_text", "write_bytes", "to_json", "to_yaml", "save", "dump", "unlink", "remove", "touch")
_JOINERS = ("join", "joinpath", "Path", "with_name")
_IMPORTERS = ("import_module", "__import__")
ANY = "{}"  # stands for a part of a path that is computed
#: The functions and variables through which a program reads its command line.
ARGUMENT_READERS = frozenset({"argv", "parse_args", "parse_known_args", "parse_args_into_dataclasses", "from_cli"})


@dataclass
class PythonFile:
    """What a Python file's syntax shows.

    Attributes:
        content: The part of its source that a trial's result can depend on.
        imports: For each import, the number of leading dots and a dotted name.
        texts: The texts that may name a file which it reads.
        import_folders: The folders that it puts on sys.path.
        config_folders: The folders of its Hydra configs.
        reads_arguments: Whether it reads the command line anywhere but under its `__main__` guard.
    """

    content: bytes
    imports: list[tuple[int, str]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    import_folders: list[str] = field(default_factory=list)
    config_folders: list[str] = field(default_factory=list)
    reads_arguments: bool = False


def read_python(source: bytes, entries: Collection[str] | None) -> PythonFile:
    """Read a Python file without running it.

    Args:
        source: Its content.
        entries: The names through which trials use it, if those are known.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
        parsed = PythonFile(source)
        if (b"Sweep" in source or b"agent" in source) and _starts_a_sweep(module):
            module.body = _used_by_trials(module.body, entries)
            parsed.content = ast.unparse(module).encode(errors="backslashreplace")
        else:
            parsed.reads_arguments = _reads_arguments(module)
        _collect(module, parsed)
    except (SyntaxError, ValueError, RecursionError):  # running it will say so
        return PythonFile(source)
    return parsed


def _reads_arguments(module: ast.Module) -> bool:
    statements = (statement for statement in module.body if not _is_main_guard(statement))
    nodes = (node for statement in statements for node in ast.walk(statement))
    return any(getattr(node, "attr", getattr(node, "id", None)) in ARGUMENT_READERS for node in nodes)


def _starts_a_sweep(node: ast.AST) -> bool:
    callees = (ast.unparse(call.func) for call in ast.walk(node) if isinstance(call, ast.Call))
    return any(f".{callee}".endswith(f".{starter}") for callee in callees for starter in _STARTERS)


def _used_by_trials(statements: list[ast.stmt], entries: Collection[str] | None) -> list[ast.stmt]:
    """Cut a script down to the set-up before it starts a sweep, and the definitions that trials can reach."""
    kept: set[ast.stmt] = set()
    binders: dict[str, list[ast.stmt]] = {}
    started = False
    for statement in statements:
        starts = _is_main_guard(statement) or _starts_a_sweep(statement)
        started |= starts and not isinstance(statement, _DEFINITIONS)
        if starts:
            continue
        if names := _bound_by(statement):
            for name in names:
                binders.setdefault(name, []).append(statement)
        elif not started and not _is_docstring_or_print(statement):
            kept.add(statement)
    wanted = set(binders if entries is None else entries).union(*map(_names_in, kept))
    while wanted:
        for statement in binders.pop(wanted.pop(), ()):
            kept.add(statement)
            wanted |= _names_in(statement)
    return [statement for statement in statements if statement in kept]


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in _names_in(statement.test)


def _is_docstring_or_print(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant() | ast.Call(ast.Name("print"))):
            return True
    return False


def _bound_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign(targets) if all(isinstance(target, ast.Name | ast.Tuple) for target in targets):
            return [name for target in targets for name in _names_in(target)]
        case ast.AnnAssign(ast.Name(name)) | ast.AugAssign(ast.Name(name)):
            return [name]
    return []


def _names_in(node: ast.AST) -> set[str]:
    """Return the names that some code may take from its module. A function's own variables are not among them."""
    nodes = list(ast.walk(node))
    names = {each.id for each in nodes if isinstance(each, ast.Name)}
    if isinstance(node, ast.FunctionDef) and not any(isinstance(each, ast.Global) for each in nodes):
        outside = [*node.decorator_list, node.args]
        names -= {argument.arg for argument in node.args.args}
        names |= {each.id for part in outside for each in ast.walk(part) if isinstance(each, ast.Name)}
    return names


def _collect(module: ast.Module, parsed: PythonFile) -> None:
    written = set(_written_paths(module))
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        match node:
            case ast.Import(names):
                parsed.imports += [(0, alias.name) for alias in names]
            case ast.ImportFrom(parent, names, level):
                parsed.imports += [(level, ".".join(filter(None, (parent, alias.name)))) for alias in names]
            case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "path")), [*_, last]):
                parsed.import_folders.append(_path(last).removeprefix(f"{ANY}/"))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [first, *_]) if name in _IMPORTERS:
                parsed.imports.append((0, _path(first)))
            case ast.keyword("config_path" | "config_dir", value):
                parsed.config_folders.append(_path(value).removeprefix(f"{ANY}/"))
            case ast.Expr(ast.Constant()):  # a docstring
                continue
        if _is_about_an_output(node):
            continue
        if isinstance(node, ast.expr) and (text := _path(node)) != ANY:
            if text in written:
                continue
            parsed.texts.append(text.removeprefix(f"{ANY}/"))
        pending += ast.iter_child_nodes(node)


def _is_about_an_output(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(_, "add_argument" | "option"), [ast.Constant(str(option)), *_]):
            return names_an_output(option)
    return False


def _written_paths(module: ast.Module) -> Iterator[str]:
    """Yield the paths that a module writes to, directly or through a variable."""
    values: dict[str, str] = {}
    places: list[ast.expr] = []
    for node in ast.walk(module):
        match node:
            case ast.Assign([ast.Name(name)], value):
                values[name] = _path(value)
            case ast.Call(ast.Name("open"), [place, *_]) if _has_writing_mode(node):
                places.append(place)
            case ast.Call(ast.Attribute(owner, name), arguments):
                if name in _WRITERS or (name == "open" and _has_writing_mode(node)):
                    places += [owner, *arguments]
    for place in places:
        yield values.get(place.id, ANY) if isinstance(place, ast.Name) else _path(place)


def _has_writing_mode(call: ast.Call) -> bool:
    given = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "mode")]
    return any(_path(each).strip("bt+") in ("w", "a", "x") for each in given)


def _path(node: ast.expr) -> str:
    """Return the text or the path that an expression builds, with ANY for what is not a literal."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_path, parts))
        case ast.BinOp(left, ast.Div() | ast.Add() as operator, right):
            return _joined([left, right], "/" if isinstance(operator, ast.Div) else "")
        case ast.Call(ast.Name("str"), [inner]):
            return _path(inner)
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), parts) if name in _JOINERS:
            return _joined(parts, "/")
    return ANY


def _joined(parts: list[ast.expr], separator: str) -> str:
    texts = list(map(_path, parts))
    return ANY if set(texts) <= {ANY} else separator.join(texts)
