"""`besom ls`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import click

_STYLES = {"running": "cyan", "queued": "cyan", "unfinished": "yellow", "halted": "red", "unreadable": "red"}


@click.command("ls")
@click.argument("folder", type=click.Path(readable=False), default=".")
@click.option("--json", is_flag=True, help="Print JSON.")
def ls_command(folder: str, json: bool) -> None:
    """List the sweeps beneath a folder.

    FOLDER is the working directory by default.
    """
    from besom.api.overview import ls

    sweeps = ls(folder)
    if json:
        from besom.analysis.tabular import strict_json

        print(strict_json(sweeps))
    elif sweeps:
        _print_table(sweeps)
    else:
        print("There is no sweep here")


def _print_table(sweeps: list[dict[str, Any]]) -> None:
    from rich.console import Console

    from besom.common.units import show_seconds
    from besom.store.disk_usage import DiskUsage
    from besom.terminal.columns import Column, fitted
    from besom.terminal.text import assignments, say, short_text, shown_path

    now = time.time()
    ages = [show_seconds(max(round(now - each["updated"]), 0)) if each["updated"] else "" for each in sweeps]
    paths = [short_text(shown_path(Path(each["dir"]))) for each in sweeps]
    columns = [
        Column("sweep", paths, essential=True, numeric=False, whole=True),
        Column("state", [each["state"] for each in sweeps], essential=True, numeric=False),
        Column("trials", list(map(_progress, sweeps)), essential=True),
        Column("failed", [f"{each['counts']['failed']:,}" if each["counts"]["failed"] else "" for each in sweeps]),
        Column("best", [assignments(each["best"] or {}, digits=4) for each in sweeps], numeric=False, whole=True),
        Column("size", [str(DiskUsage(each["bytes"], each["bytes_exact"])) for each in sweeps]),
        Column("age", ages),
    ]
    # A path is of use only if it is whole, so long lines are left to the terminal.
    table = fitted(columns, width=10_000, styles=[_STYLES.get(each["state"], "") for each in sweeps])
    Console(force_jupyter=False, highlight=False).print(table, crop=False)
    for each in sweeps:
        if each["error"]:
            say(f"warning: {each['error']}")


def _progress(sweep: dict[str, Any]) -> str:
    from besom.state.trials import UNFINISHED

    counts = sweep["counts"]
    total = sum(counts.values())
    finished = total - sum(counts[state] for state in UNFINISHED)
    if sweep["error"]:
        return ""
    return f"{finished:,}/{max(sweep['planned'], total):,}" if sweep["planned"] else f"{finished:,}"
