"""besom's searcher in place of scikit-learn's `RandomizedSearchCV`. Needs the `sklearn` extra."""

from besom.common.releases import require_release

require_release("scikit-learn")

from besom.integrations.sklearn._search import BesomSearchCV  # noqa: E402

__all__ = ["BesomSearchCV"]
