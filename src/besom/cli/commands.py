"""The commands. Each imports what it needs, so that none pays for the others."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from besom import __version__
from besom.common.garbage import uncollected

if TYPE_CHECKING:
    from besom.spec.source import Source

Command = Callable[..., None]

_PATH = click.Path(readable=False)  # for the shell to complete; besom has its own words for a wrong one
_PLACES = ("local", "slurm", "ray")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="besom %(version)s", help="Print the version.")
def app() -> None:
    """Hyperparameter sweeps that never lose or repeat finished work."""


def _switch(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, is_flag=True, help=help)


def _complete_place(context: click.Context, option: click.Parameter, start: str) -> list[str]:
    return [place for place in _PLACES if place.startswith(start)]


_SWEEP = (
    click.argument("file", type=_PATH),
    click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]..."),
    click.option("--function", type=_PATH, metavar="FILE.py:NAME", help="The function to run."),
    click.option("--command", help="The command to run."),
    click.option("--samples", type=int, metavar="N", help="Configurations to search in each cell."),
    click.option("--reps", type=int, metavar="N", help="Seeds for each configuration."),
    click.option("--minimize", multiple=True, metavar="METRIC", help="An objective; repeat it for several."),
    click.option("--maximize", multiple=True, metavar="METRIC", help="An objective; repeat it for several."),
    click.option(
        "--dir", type=_PATH, metavar="DIR", help="The sweep's folder. By default sweeps/NAME, beside the file."
    ),
    click.option(
        "--on", default="local", metavar="|".join(_PLACES), shell_complete=_complete_place, help="Where trials run."
    ),
    click.option("--workers", type=int, metavar="N", help="Trials at once. By default as many as fit."),
)
_folder = click.argument("dir", type=_PATH)
_json = _switch("--json", help="Print JSON.")
_shown_columns = click.option(
    "--columns", metavar="A,B=SHORT", help="The parameters and metrics that the table or the CSV shows."
)


def _sweep(command: Command) -> Command:
    """Adds what `plan` and `run` both take."""
    for parameter in reversed(_SWEEP):
        command = parameter(command)
    return command


def _source(file: str, overrides: tuple[str, ...], **flags: Any) -> Source:
    from besom.spec.overrides import split_overrides
    from besom.spec.source import Source

    given = {name: list(value) or None if isinstance(value, tuple) else value for name, value in flags.items()}
    return Source.from_file(file).with_flags(given, split_overrides(overrides))


def _columns(text: str | None) -> dict[str, str]:
    pairs = (item.strip().partition("=") for item in (text or "").split(",") if item.strip())
    return {name: header or name for name, _, header in pairs}


@app.command()
@click.argument("function", type=_PATH)
@click.argument("file", type=_PATH, default="sweep.toml")
def init(function: str, file: str) -> None:
    """Write a first sweep file from a function's config.

    FUNCTION is as train.py:train or package.module:name. FILE is sweep.toml by default, and must not exist.
    """
    from besom.cli import init as initializing

    initializing.init(function, file)


@app.command()
@_sweep
@_json
def plan(dir: str | None, on: str, workers: int | None, json: bool, **sweep: Any) -> None:
    """Check a sweep, and show what a run would do.

    FILE is the sweep file: TOML, YAML or JSON. KEY=VALUE overrides a parameter.
    """
    from besom.cli import output
    from besom.driver import plan as planning

    output.show_plan(*planning.plan(_source(**sweep), dir, on, workers), json)


@app.command()
@_sweep
@_switch("--retry-failed", help="Run the failed trials again.")
@_switch("--keep-results", help="Keep them although the target changed.")
@_switch("--confirm", help="Then rerun each cell's leaders on fresh seeds.")
@_switch("--detach", help="Run in the background, and survive logging out.")
@_switch("--debug", help="Run one trial in the foreground, unrecorded.")
def run(
    dir: str | None,
    on: str,
    workers: int | None,
    retry_failed: bool,
    keep_results: bool,
    confirm: bool,
    detach: bool,
    debug: bool,
    **sweep: Any,
) -> None:
    """Run the trials that are missing.

    FILE is the sweep file: TOML, YAML or JSON. KEY=VALUE overrides a parameter.
    """
    with uncollected():
        from besom.driver import run as running

    if debug and detach:
        raise click.UsageError("--debug runs in the foreground, so it does not go with --detach")
    source = _source(**sweep, confirm=confirm)
    options = running.RunOptions(dir, workers, on, retry_failed, keep_results, confirm)
    if debug:
        from besom.driver import debug as debugging

        sys.exit(0 if debugging.debug(source, options) else 1)
    if detach:
        from besom.cli import output
        from besom.driver import detach as detaching

        output.show_detached(detaching.detach(source, options))
    else:
        sys.exit(running.run(source, options).exit_code)


@app.command()
@_folder
@_json
def status(dir: str, json: bool) -> None:
    """Show how far a sweep is, and what is running.

    DIR is the sweep's folder, or its file.
    """
    from besom.cli import output

    output.show_status(dir, json)


@app.command()
@_folder
@click.argument("trial", required=False)
@click.option("--tail", type=click.IntRange(min=1), metavar="N", help="Only the last lines.")
@_switch("--follow", "-f", help="Keep printing until the attempt ends.")
def logs(dir: str, trial: str | None, tail: int | None, follow: bool) -> None:
    """Print a trial's logs, or the ends of several.

    DIR is the sweep's folder, or its file. TRIAL is an id, or its start, or a name; without it, the failed, running
    and latest trials are shown.
    """
    from besom.api.results import find_folder
    from besom.cli.logs import read_logs

    for text in read_logs(find_folder(dir), trial, tail, follow):
        sys.stdout.write(text)
        sys.stdout.flush()


@app.command()
@_folder
def cancel(dir: str) -> None:
    """Stop a sweep, so that `besom run` can resume it.

    DIR is the sweep's folder, or its file.
    """
    from besom.api.results import find_folder
    from besom.driver import cancel as cancelling

    was_running, stopped = cancelling.cancel(find_folder(dir))
    if not stopped:
        print("The sweep has been asked to stop, and has not yet; see `besom status`")
        sys.exit(1)
    print("Stopped. `besom run` goes on from here" if was_running else "Nothing is running")


@app.command()
@_folder
@click.option(
    "--format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="The table, which is the default, ranks configurations; the others list trials.",
)
@_switch("--all", help="Include the trials that edits have set aside.")
@_switch("--curves", help="A row for each reported number, as CSV or JSON.")
@_shown_columns
@click.option("--where", metavar="EXPRESSION", help="Only those for which it is true.")
@click.option("--sort", metavar="[-]NAME", help="Order by a parameter, a metric or a field.")
def results(
    dir: str, format: str, all: bool, curves: bool, columns: str | None, where: str | None, sort: str | None
) -> None:
    """Rank the configurations, or export the trials.

    DIR is the sweep's folder, or its file.
    """
    from besom.cli import output

    output.show_results(dir, format, all, curves, _columns(columns), where, sort)


@app.command()
@_folder
@_json
@click.option("--export", type=_PATH, metavar="FOLDER", help="Write the best checkpoint and its settings.")
@_shown_columns
def best(dir: str, json: bool, export: str | None, columns: str | None) -> None:
    """Show the winner of each cell.

    DIR is the sweep's folder, or its file.
    """
    from besom.cli import output

    output.show_best(dir, json, export, _columns(columns))


@app.command()
@_folder
@_switch("--serve", help="Show it live, to this machine only.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="For --serve. By default any free one."
)
def report(dir: str, serve: bool, port: int) -> None:
    """Write report.html, which opens with no network.

    DIR is the sweep's folder, or its file.
    """
    from besom.cli import output

    output.show_report(dir, serve, port)


@app.command()
def schema() -> None:
    """Print the JSON Schema of the sweep file, for editors."""
    from besom.spec.schema import schema_text

    sys.stdout.write(schema_text())
