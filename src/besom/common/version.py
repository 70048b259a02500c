"""The release's version, in a module that any package may import."""

__version__ = "0.2.0"
