"""The names that other tools have for besom's keys, each with what to write instead."""

from __future__ import annotations

COUNT_KEYS = ("n_trials", "num_trials", "max_trials", "num_samples", "n_samples", "n_iter", "max_evals", "run_cap")
REPEAT_KEYS = ("n_seeds", "num_seeds", "repeats", "n_repeats", "repetitions")
DIRECTION_KEYS = ("direction", "directions", "goal", "mode")
_REMEDIES = {
    **dict.fromkeys((*COUNT_KEYS, "trials", "count"), "besom calls the number of configurations to try `samples`"),
    **dict.fromkeys((*REPEAT_KEYS, "seeds"), "besom calls the number of seeds for each configuration `reps`"),
    **dict.fromkeys((*DIRECTION_KEYS, "metric", "objective"), 'name the metric: minimize = "val_loss", or maximize'),
    **dict.fromkeys(("n_jobs", "max_concurrent_trials", "workers"), "pass --workers, or `workers` to Sweep.run"),
    **dict.fromkeys(("sampler", "search_alg", "algorithm", "method"), "besom calls it `search`"),
    **dict.fromkeys(("pruner", "scheduler", "early_terminate"), "besom calls it `schedule`"),
    **dict.fromkeys(("param_space", "search_space", "param_grid", "param_distributions"), "besom calls it `params`"),
    **dict.fromkeys(("constraints", "constraints_func", "metric_constraints"), 'write require = "latency_ms <= 20"'),
    **dict.fromkeys(("warm_start", "prior_runs", "evaluated_rewards"), "besom calls earlier results `learn_from`"),
    "time_budget_s": 'write budget = { time = "8h" }',
}


def remedy_for_key(key: str) -> str | None:
    """Return what to write in place of another tool's name for a key, if it is one."""
    return _REMEDIES.get(key)
