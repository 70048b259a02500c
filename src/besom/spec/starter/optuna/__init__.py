"""A first sweep file for an Optuna objective, from its source. The objective is never called."""
