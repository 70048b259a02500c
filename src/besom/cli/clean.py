"""`besom clean`."""

from __future__ import annotations

import sys

import click

_TRIALS_SHOWN = 30
_NAMES_SHOWN = 4


@click.command("clean")
@click.argument("dir", type=click.Path(readable=False))
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def clean_command(dir: str, yes: bool) -> None:
    """Delete the checkpoints and files that no trial needs.

    DIR is the sweep's folder, or its file. Results and logs stay, and so do the files of winners and of unfinished
    trials. It shows the list, and asks.
    """
    from besom.api.results import find_folder
    from besom.common.units import counted, show_bytes
    from besom.driver.clean import clean, plan_cleaning
    from besom.store.disk_usage import exact_size
    from besom.terminal.text import printable, say, short_text, shown_path

    folder = find_folder(dir)
    plan = plan_cleaning(folder)
    if plan.linked:
        say(f"warning: {counted(plan.linked, 'trial')} not cleaned, since besom follows no link to a trial's folder")
    if not plan.has_objective:
        say("The sweep has no objective, so every trial that is done keeps its files")
    if not plan.removals:
        clean(folder, agreed=[])  # which ends a cleaning that was killed
        print("There is nothing to delete")
        return

    sizes = {path: exact_size(path) for removal in plan.removals for path in removal.paths}
    largest_first = sorted(plan.removals, key=lambda removal: -sum(sizes[path] for path in removal.paths))
    for removal in largest_first[:_TRIALS_SHOWN]:
        size = show_bytes(sum(sizes[path] for path in removal.paths))
        names = ", ".join(short_text(path.name) for path in removal.paths[:_NAMES_SHOWN])
        if len(removal.paths) > _NAMES_SHOWN:
            names += f" and {len(removal.paths) - _NAMES_SHOWN:,} more"
        print(printable(f"{size:>8}  {removal.trial.state:8}  {shown_path(removal.paths[0].parent)}: {names}"))
    if rest := largest_first[_TRIALS_SHOWN:]:
        kinds = list({short_text(path.name): None for removal in rest for path in removal.paths})
        names = ", ".join(kinds[:_TRIALS_SHOWN]) + (", ..." if len(kinds) > _TRIALS_SHOWN else "")
        print(f"... and from {counted(len(rest), 'more trial')}: {names}")
    total = f"{show_bytes(sum(sizes.values()))} from {counted(len(plan.removals), 'trial')}"
    if not (yes or _agrees(f"Delete {total}? Their results and logs stay. [y/N] ")):
        print("Nothing was deleted. With --yes, besom does not ask")
        sys.exit(1)
    deleted = clean(folder, agreed=sizes)
    trials = len({path.parent for path in deleted})
    print(f"Deleted {show_bytes(sum(sizes[path] for path in deleted))} from {counted(trials, 'trial')}")


def _agrees(question: str) -> bool:
    print(question, end="", flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print()
    return answer.strip().lower() in ("y", "yes")
