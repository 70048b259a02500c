"""Trees to vectors to parts, and back."""

import subprocess
import sys
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from besom import evo

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True)
class Layer:
    matrix: np.ndarray
    name: str


def test_evo_loads_on_first_use_and_brings_only_numpy():
    script = """
import sys
known = {name.split(".")[0] for name in sys.modules} | sys.stdlib_module_names
import besom
assert "numpy" not in sys.modules
besom.evo.OpenES
new = {name for name, module in sys.modules.items() if getattr(module, "__file__", None)}
print(*sorted({".".join(name.split(".")[: 1 + name.startswith("besom")]) for name in new} - known))
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if not name.startswith("_")] == ["besom", "besom.common", "besom.evo", "numpy"]


def test_containers_shapes_and_dtypes_are_kept():
    tree = OrderedDict(
        z=[np.arange(6, dtype=np.float16).reshape(2, 3).T, None, np.float32(6)],
        a=Pair(Layer(np.array([0.1, 0.2]), "dense"), (0.3, np.empty((0, 4)), np.array([2**60 + 1]))),
        m=defaultdict(list, inner=MappingProxyType({"x": np.array(0.4)})),
    )
    layout = evo.Layout(tree)
    flat = layout.flatten(tree)
    assert (layout.size, flat.tolist()) == (11, [0.1, 0.2, 0.3, 0.4, 0, 3, 1, 4, 2, 5, 6])
    assert repr(layout.restore(flat)) == repr(tree)
    assert layout.flatten(layout.restore(2 * flat)).tolist() == (2 * flat).tolist()


def test_narrow_weights_make_float32_and_nothing_is_aliased():
    tree = {"w": np.ones(3, np.float32), "h": np.ones(2, np.float16), "count": np.array([1])}
    layout = evo.Layout(tree)
    flat = layout.flatten(tree)
    tree["count"] += 1
    for leaf in layout.restore(flat).values():
        leaf += 5
    assert (flat.dtype, flat.tolist(), layout.restore(flat)["count"]) == (np.float32, [1] * 5, [1])


def test_a_leaf_is_judged_by_what_it_holds_and_not_by_its_name():
    tree = namedtuple("Weights", "w", module="complex_net")(np.array([1, 2], ">f4"))
    layout = evo.Layout(tree)
    assert layout.flatten(tree).tolist() == [1, 2]
    assert repr(layout.restore([1, 2])) == repr(tree)


def test_the_order_in_which_a_dict_was_filled_does_not_matter():
    first, second = {"a": np.zeros(1), 3: np.ones(2)}, {3: np.ones(2), "a": np.zeros(1)}
    assert evo.Layout(first).flatten(second).tolist() == evo.Layout(second).flatten(first).tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layout: layout.flatten({"w": np.ones((3, 2))}), r"tree\['w'\] has shape \(3, 2\), but .* \(2, 3\)"),
        (lambda layout: layout.flatten({}), r"tree\['w'\] are missing"),
        (lambda layout: layout.flatten({"w": np.ones((2, 3)), "b": 1.0}), r"tree\['b'\] is not in the layout"),
        (lambda layout: layout.restore(np.ones(7)), "must have 6 numbers, not 7"),
        (lambda layout: layout.restore(np.ones((2, 3))), "must be a vector"),
        (lambda _: evo.Layout({"n": np.arange(3)}), "no floating-point weights"),
        (lambda _: evo.Layout([np.ones(2, complex)]), r"tree\[0\] is complex"),
        (lambda _: evo.Layout([1.0, 1j]), r"tree\[1\] is complex"),
        (lambda _: evo.Layout([1.0, np.array([np.ones(2), np.ones(3)], object)]), r"tree\[1\] is an array of objects"),
        (lambda _: evo.Layout([{1.0}]), r"tree\[0\] is a set"),
        (lambda _: evo.split(np.ones(3), 4), "3 weights cannot be cut into 4 parts"),
        (lambda _: evo.split(np.ones(3), 0), "parts must be at least 1"),
        (lambda _: evo.split(1.0, 1), "an axis to cut"),
        (lambda _: evo.join(np.ones((2, 3)), 4), "not a split of 4 weights"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(evo.Layout({"w": np.ones((2, 3))}))


@given(st.integers(1, 60).flatmap(lambda size: st.tuples(st.just(size), st.integers(1, size))))
def test_split_pads_the_least_and_join_undoes_it(sizes):
    size, parts = sizes
    members = np.arange(1.0, 1 + 2 * size).reshape(2, size)
    cut = evo.split(members, parts)
    assert cut.shape[:2] == (2, parts)
    assert cut[1].ravel().tolist() == members[1].tolist() + [0] * (-size % parts)
    assert np.array_equal(evo.join(cut, size), members)


@pytest.mark.frameworks
def test_torch():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(3, 2).bfloat16(), torch.nn.BatchNorm1d(2))
    before = {name: value.clone() for name, value in model.state_dict().items()}
    layout = evo.Layout(model.state_dict())
    restored = layout.restore(2 * layout.flatten(model.state_dict()))
    assert (layout.size, restored._metadata) == (16, model.state_dict()._metadata)
    model.load_state_dict(restored)
    for name, value in model.state_dict().items():
        torch.testing.assert_close(value, 2 * before[name], rtol=0, atol=0)
        assert restored[name].dtype == value.dtype

    parameters = list(model.parameters())
    layout = evo.Layout(parameters)
    state = evo.OpenES(population=2).init(torch.tensor(layout.flatten(parameters), requires_grad=True), seed=0)
    assert repr(layout.restore(state.mean)) == repr(parameters)
    with pytest.raises(TypeError, match=r"pass its state_dict\(\)"):
        evo.Layout(model)


@pytest.mark.frameworks
@pytest.mark.newest
def test_jax():
    import jax
    import jax.numpy as jnp

    @jax.tree_util.register_pytree_node_class
    class Box:
        def __init__(self, *items):
            self.items = items

        def tree_flatten(self):
            return self.items, None

        @classmethod
        def tree_unflatten(cls, _, items):
            return cls(*items)

    tree = {"z": Box(jnp.full((2, 2), 1.5, jnp.bfloat16), jnp.array(3)), "a": jnp.arange(3.0)}
    layout = evo.Layout(tree)
    doubled = jax.jit(lambda tree: jax.tree.map(lambda leaf: 2 * leaf, tree))(tree)
    flat = layout.flatten(doubled)
    assert (flat.dtype, flat.tolist()) == (np.float32, [0, 2, 4, 3, 3, 3, 3])
    restored = layout.restore(flat)
    matrix, count = restored["z"].items
    assert isinstance(matrix, jax.Array) and list(restored) == ["z", "a"]
    assert (matrix.dtype, matrix.tolist(), count) == (jnp.bfloat16, [[3, 3], [3, 3]], 3)
