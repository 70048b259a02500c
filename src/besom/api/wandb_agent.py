"""The sweeps that `besom.wandb.sweep` has been given, and running them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from besom.api.results import Results
from besom.api.sweep import Sweep
from besom.binding.shapes import Shape, Signature
from besom.common.errors import InputError, brief
from besom.spec.source import Source
from besom.wandb_compat.keys import EXPONENT

Labels = Mapping[str, str | None]


@dataclass
class _Registered:
    config: dict[str, Any]
    root: Path
    count: int = 0  # that agents of this process have asked for


class _Unheard(partial[object]):
    """W&B ignores what the function returns, so it must not pass for the metric. Pickles hold this name."""

    def __call__(self, /, *arguments: Any, **keys: Any) -> None:
        super().__call__(*arguments, **keys)


_sweeps: dict[str, _Registered] = {}


def register(written: Mapping[str, Any], labels: Labels) -> str:
    """Keep a W&B sweep's configuration for `run`, and return its id, which is also the name of its folder."""
    if not isinstance(written, Mapping) or "parameters" not in written:
        raise InputError(f"a W&B sweep is a dict with `method` and `parameters`, not {brief(written)}")
    config = _labelled(_as_uploaded(written), labels)
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or "sweep").stem
    base = Source(table={}, root=Path.cwd(), default_name=script).with_wandb(config).folder().name
    name = base
    copies = 1
    while name in _sweeps and _sweeps[name].config != config:
        copies += 1
        name = f"{base}-{copies}"
    _sweeps.setdefault(name, _Registered(config, Path.cwd()))
    return name


def run(
    sweep_id: str, function: Callable[[], object] | None, labels: Labels, count: int | None, flags: dict[str, Any]
) -> Results:
    """Run a registered sweep.

    Args:
        sweep_id: What `register` returned.
        function: What each trial calls, in place of the sweep's program.
        labels: The project and the entity, each of which may be None.
        count: How many more trials to run, beyond those that earlier agents of this process asked for.
        flags: Keyword arguments for `Sweep.run`.
    """
    name = str(sweep_id).rpartition("/")[2]
    if name not in _sweeps:
        raise InputError(f"no sweep has the id {brief(sweep_id)}; pass what wandb.sweep(config) returns in this script")
    if count is not None and (type(count) is not int or count < 1):
        raise InputError(f"it must be a whole number above 0, not {brief(count)}", "count")
    known = _sweeps[name]
    config = _labelled(known.config, labels) | {"name": name}
    if count is not None:
        wanted = known.count + count
        config["run_cap"] = min(wanted, config.get("run_cap") or wanted)
    source = Source(table={}, root=known.root).with_wandb(config)
    if function is not None:
        table = {key: value for key, value in source.table.items() if key not in ("function", "command", "optuna")}
        signature = Signature(shape=Shape(), classes=[], takes_config=False)
        source = replace(source, table=table, function=_Unheard(function), signature=signature)
    sweep = Sweep.__new__(Sweep)
    sweep._source = source
    if flags.get("on", "local") == "local":
        flags.setdefault("workers", 1)  # a W&B agent runs one trial at a time, and scripts count on having the GPU
    results = sweep.run(**flags)
    known.count += count or 0
    return results


def _labelled(config: dict[str, Any], labels: Labels) -> dict[str, Any]:
    return config | {key: value for key, value in labels.items() if value is not None}


def _as_uploaded(value: Any) -> Any:
    """A configuration that PyYAML has read holds "1e-4" as text, and W&B's service reads that as a number."""
    if isinstance(value, Mapping):
        return {name: _as_uploaded(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_uploaded(item) for item in value]
    return float(value) if isinstance(value, str) and EXPONENT.fullmatch(value) else value
