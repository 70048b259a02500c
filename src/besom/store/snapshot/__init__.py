"""Snapshots: a sweep's state beside its journal, from which a reader replays only the later events."""
