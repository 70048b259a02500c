"""Mirroring a sweep to trackers. Each has a process that follows the journal, so none can hold up a trial."""
