"""`besom rerun`."""

from __future__ import annotations

import sys

import click

from besom.executors.registry import BACKENDS, DEFAULT_BACKEND

_PATH = click.Path(readable=False)


@click.command("rerun")
@click.argument("file", type=_PATH)
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--trial", metavar="NAME", help="A trial's name, id or folder. By default the winner.")
@click.option("--reps", type=int, metavar="N", help="Seeds in all: its own, and then new ones.")
@click.option("--resume", is_flag=True, help="Start from its checkpoint.")
@click.option("--print", "only_print", is_flag=True, help="Run nothing, and print a shell command that runs it alone.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Replace a key of the file.")
@click.option("--dir", type=_PATH, metavar="DIR", help="The rerun's folder. By default sweeps/NAME-rerun.")
@click.option("--on", default=DEFAULT_BACKEND, metavar="|".join(BACKENDS), help="Where trials run.")
@click.option("--workers", type=int, metavar="N", help="Trials at once. By default as many as fit.")
def rerun_command(
    file: str,
    overrides: tuple[str, ...],
    trial: str | None,
    reps: int | None,
    resume: bool,
    only_print: bool,
    changes: tuple[str, ...],
    dir: str | None,
    on: str,
    workers: int | None,
) -> None:
    """Train the winner, or one trial, again.

    FILE is the sweep file. KEY=VALUE overrides a parameter. There is no search and no schedule.
    """
    from besom.common.errors import InputError
    from besom.driver.rerun.original import RerunOptions
    from besom.spec.key_changes import split_changes
    from besom.spec.overrides import parse_value, split_overrides
    from besom.spec.pinning import SEARCH_KEYS
    from besom.spec.source import Source

    changed_keys = split_changes(changes)
    max_step = changed_keys.pop("schedule.max_step", None)
    remedies = {
        **dict.fromkeys((*SEARCH_KEYS, "search"), "a rerun has no search and no schedule; leave it out"),
        **dict.fromkeys(("params", "axes", "base"), "a rerun takes the recorded values; override one as key=value"),
        **dict.fromkeys(("seed_param", "version"), "a rerun chooses it; leave it out"),
        "reps": "use the flag --reps",
    }
    for key in changed_keys:
        if remedy := remedies.get(key.partition(".")[0]):
            raise InputError(remedy, f"--set {key}")
    source = Source.from_file(file, changed_keys).with_flags({}, split_overrides(overrides))
    options = RerunOptions(
        trial=trial, reps=reps, resume=resume, max_step=None if max_step is None else parse_value(max_step, set())
    )
    if only_print:
        from besom.driver.rerun.shell import shell_command
        from besom.terminal.text import printable

        command = shell_command(source, options, dir)
        print(printable(command) if sys.stdout.isatty() else command)
        return
    from besom.driver.rerun.run import rerun
    from besom.driver.run import RunOptions

    finished, _ = rerun(source, options, RunOptions(dir=dir, workers=workers, on=on))
    sys.exit(finished.exit_code)
