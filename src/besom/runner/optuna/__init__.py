"""Runs an unedited Optuna objective as a trial's function. Optuna is imported only for such a target."""
