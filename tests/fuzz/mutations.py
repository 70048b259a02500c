"""Ways to spoil a sound input. Small changes to one get further into a reader than noise does."""

import ast
import copy
import math

from hypothesis import strategies as st

NUMBERS = [0, 1, -1, 2, 3, 0.5, -0.5, 0.0, 1e-9, 5e-324, 1e15, 1e299, -1e299, 1e308, 2**31, 2**63, 10**30, 10**400]
TEXTS = ["", " ", ".", "a.", "..", "../..", "/", "x", "é", "\0", "\n", "\x1b]0;title\x07", "{", "{x}", "<x>", "1", "~x"]
ODD = [None, True, False, math.inf, -math.inf, math.nan, *NUMBERS, *TEXTS]
_PIECES = [*"[]{}\"'\\:,.=#&*!|>%-?\n\t\r\0 09e", "\ufeff", "\u2028", "<<: ", "!!set ", "!!binary ", "\\ud800", "0x"]


def values(words):
    """Any JSON-like value, with these words among its texts and keys."""
    keys = st.sampled_from(words) | st.sampled_from(TEXTS)
    scalars = st.sampled_from(ODD) | st.sampled_from(words)
    nested = st.recursive(
        scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=4
    )
    return st.sampled_from(NUMBERS) | scalars | nested


def places(tree):
    """Each (table or list, key) in it."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


@st.composite
def changed_trees(draw, tree, words):
    """With a few values replaced, removed, added or moved."""
    tree = copy.deepcopy(tree)
    for _ in range(draw(st.integers(1, 3))):
        if not (found := list(places(tree))):
            break
        holder, key = draw(st.sampled_from(found))
        match draw(st.sampled_from(["replace", "replace", "replace", "remove", "add", "move"])):
            case "remove":
                del holder[key]
            case "add" if isinstance(holder, dict):
                holder[draw(st.sampled_from(words))] = draw(values(words))
            case "move":
                other, name = draw(st.sampled_from(found))
                holder[key] = copy.deepcopy(other[name])
            case _:
                holder[key] = draw(values(words))
    return tree


@st.composite
def changed_bytes(draw, data):
    """With a few stretches replaced, cut or repeated."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(data) + 1)))
        end = start + draw(st.sampled_from([0, 0, 1, 1, 5, 300]))
        piece = st.sampled_from(_PIECES).map(str.encode) | st.binary(max_size=2) | st.just(data[start:end] * 2)
        data = data[:start] + draw(piece) + data[end:]
    return data


@st.composite
def changed_code(draw, source, expressions):
    """Valid Python, with a few of its expressions replaced by one another or by some of `expressions`."""
    tree = ast.parse(source)
    for _ in range(draw(st.integers(1, 3))):
        values = [node for node in ast.walk(tree) if _is_replaceable(node)]
        old = draw(st.sampled_from(values))
        new = draw(st.sampled_from(expressions) | st.sampled_from(values).map(ast.unparse))
        tree = ast.parse(ast.unparse(_Replacer(old, ast.parse(f"({new})", mode="eval").body).visit(tree)))
    return ast.unparse(tree)


def _is_replaceable(node):
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    return isinstance(node, ast.expr) and is_read and not isinstance(node, ast.Starred | ast.Slice | ast.FormattedValue)


class _Replacer(ast.NodeTransformer):
    def __init__(self, old, new):
        self._old = old
        self._new = new

    def visit(self, node):
        if node is self._old:
            return self._new
        return node if isinstance(node, ast.JoinedStr) else self.generic_visit(node)
