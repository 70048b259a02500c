"""`BesomSearchCV` beside `RandomizedSearchCV` at equal fits, on scikit-learn's own data. Prints a Markdown table.

python benchmarks/sklearn_search.py [--seeds 10] [--candidates 25]
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np
from scipy.stats import loguniform, randint, uniform
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import RandomizedSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from besom.integrations.sklearn import BesomSearchCV

FOLDS = 3
MOST_TRAINING_SAMPLES = 450
MODELS = {
    "SVC, digits": (datasets.load_digits, SVC(), {"C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-5, 1)}),
    "SVR, diabetes": (
        datasets.load_diabetes,
        SVR(),
        {"C": loguniform(1e-1, 1e3), "gamma": loguniform(1e-4, 10), "epsilon": loguniform(1e-2, 1e2)},
    ),
    "decision tree, digits": (
        datasets.load_digits,
        DecisionTreeClassifier(random_state=0),
        {
            "max_depth": randint(2, 20),
            "min_samples_leaf": randint(1, 30),
            "max_features": uniform(0.05, 0.95),
            "criterion": ["gini", "entropy"],
        },
    ),
    "SGD, breast cancer": (
        datasets.load_breast_cancer,
        SGDClassifier(penalty="elasticnet", random_state=0),
        {"alpha": loguniform(1e-6, 10), "l1_ratio": uniform(0, 1), "loss": ["hinge", "log_loss", "modified_huber"]},
    ),
    "boosting, diabetes": (
        datasets.load_diabetes,
        HistGradientBoostingRegressor(max_iter=30, random_state=0),
        {"learning_rate": loguniform(1e-3, 1), "max_leaf_nodes": randint(2, 32), "min_samples_leaf": randint(5, 80)},
    ),
}


def scores(name: str, seed: int, candidates: int) -> list[list[float]]:
    """Return the cross-validated and the held-out score, for besom's search and then for the random one."""
    load, model, space = MODELS[name]
    X, y = load(return_X_y=True)
    size = min(MOST_TRAINING_SAMPLES, int(0.7 * len(y)))
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=size, random_state=seed)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    distributions = {f"model__{key}": value for key, value in space.items()}
    pairs = []
    for kind in (BesomSearchCV, RandomizedSearchCV):
        search = kind(pipeline, distributions, n_iter=candidates, cv=FOLDS, random_state=seed).fit(X_train, y_train)
        pairs.append([search.best_score_, search.score(X_test, y_test)])
    return pairs


def row(name: str, values: np.ndarray) -> str:
    """Return a table's row for scores by seed, search and kind of score."""
    cells = [name]
    for ours, theirs in values.transpose(2, 1, 0):
        gains = ours - theirs
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        cells += [f"{ours.mean():.4f} / {theirs.mean():.4f}", f"{gains.mean():+.4f} ± {error:.4f}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--candidates", type=int, default=25)
    args = parser.parse_args()
    print("| model, data | cross-validated | gain | held out | gain |\n| --- | --- | --- | --- | --- |")
    tables = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in MODELS:
            tables.append(np.array([scores(name, seed, args.candidates) for seed in range(args.seeds)]))
            print(row(name, tables[-1]), flush=True)
    print(row("mean", np.mean(tables, axis=0)))


if __name__ == "__main__":
    main()
