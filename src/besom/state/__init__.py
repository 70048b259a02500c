"""Trials, the events that change them, and state as a fold over those events."""
