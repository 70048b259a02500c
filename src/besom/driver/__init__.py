"""Preparing, running, detaching and cancelling a sweep."""
