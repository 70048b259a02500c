import numpy as np
from search.driving import cube_of, unit_params

import besom
from besom.search.differential_mutation import differential_mutation, halfway_to_random, is_best_in_niche


def test_strides_run_along_a_slanting_valley():
    valley = np.linspace(0.3, 0.7, 9)[:, None] * np.ones(2)
    x, y = differential_mutation(valley[4:5], valley, 200, cube_of(unit_params("xy")), np.random.default_rng(0)).T
    assert np.std(x + y) > 5 * np.std(x - y)


def test_strides_move_where_no_parameter_has_an_order():
    cube, rng = cube_of({name: besom.choice(["p", "q", "r"]) for name in "abcd"}), np.random.default_rng(0)
    start = cube.snap(rng.random((1, 4)))
    assert len(np.unique(differential_mutation(start, start, 100, cube, rng), axis=0)) > 10


def test_halfway_to_random_stays_on_the_side_of_its_start():
    points = halfway_to_random(np.array([[0.0, 1.0]]), 50, cube_of(unit_params("xy")), np.random.default_rng(0))
    assert points[:, 0].max() <= 0.5 <= points[:, 1].min()


def test_a_niche_is_led_by_its_best():
    assert is_best_in_niche(np.array([[0.0], [0.1], [0.8], [0.7], [0.4]])).tolist() == [True, False, True, False, True]
