"""The commands that steer a sweep: `add` and `cancel`."""

from __future__ import annotations

import sys

import click

_folder_argument = click.argument("dir", type=click.Path(readable=False))


def show_reply(lines: list[str]) -> None:
    """Print what came of a request. Warnings go to standard error."""
    from besom.terminal.text import printable, say

    for line in lines:
        if line.startswith("warning: "):
            say(line)
        else:
            print(printable(line))


@click.command("add")
@_folder_argument
@click.argument("values", nargs=-1, required=True, metavar="KEY=VALUE...")
def add_command(dir: str, values: tuple[str, ...]) -> None:
    """Run a configuration of your own next.

    DIR is the sweep's folder, or its file. Parameters that are left out take the leader's values.
    """
    from besom.api.results import find_folder
    from besom.driver.steer import add
    from besom.spec.overrides import split_overrides

    show_reply(add(find_folder(dir), split_overrides(values)).lines)


@click.command("cancel")
@_folder_argument
@click.argument("trials", nargs=-1, metavar="[TRIAL]...")
def cancel_command(dir: str, trials: tuple[str, ...]) -> None:
    """Stop a sweep, so that `besom run` can resume it; or end some trials.

    DIR is the sweep's folder, or its file. TRIAL is an id, or its start, or a name. The named trials end for good, and
    the sweep goes on.
    """
    from besom.api.results import find_folder

    if trials:
        from besom.driver.steer import cancel_trials

        show_reply(cancel_trials(find_folder(dir), trials).lines)
        return

    from besom.driver.cancel import cancel

    was_running, stopped = cancel(find_folder(dir))
    if not stopped:
        print("The sweep has been asked to stop, and has not yet; see `besom status`")
        sys.exit(1)
    print("Stopped. `besom run` goes on from here" if was_running else "Nothing is running")
