"""The commands. Each imports what it needs, so that none pays for the others."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from besom.cli import steering
from besom.cli.clean import clean_command
from besom.cli.ls import ls_command
from besom.cli.rerun import rerun_command
from besom.common.garbage import uncollected
from besom.common.version import __version__
from besom.executors.registry import BACKENDS, DEFAULT_BACKEND

if TYPE_CHECKING:
    from besom.spec.source import Source

_CommandFunction = Callable[..., None]

_PATH = click.Path(readable=False)  # for the shell to complete; besom has its own words for a wrong one


class _CommandGroup(click.Group):
    """The group of besom's commands."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the commands in the order of their use, and not by name."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and exit quietly with 130 on Ctrl-C."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="besom %(version)s", help="Print the version.")
def app() -> None:
    """Hyperparameter sweeps that never lose or repeat finished work."""


def _flag(*names: str, help: str) -> Callable[[_CommandFunction], _CommandFunction]:
    return click.option(*names, is_flag=True, help=help)


def _complete_backend(context: click.Context, option: click.Parameter, start: str) -> list[str]:
    return [name for name in BACKENDS if name.startswith(start)]


_SWEEP_PARAMETERS = (
    click.argument("file", type=_PATH),
    click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]..."),
    click.option(
        "--set",
        "changes",
        multiple=True,
        metavar="KEY=VALUE",
        help="Replace any key of the file; repeat it for several.",
    ),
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
        "--on",
        default=DEFAULT_BACKEND,
        metavar="|".join(BACKENDS),
        shell_complete=_complete_backend,
        help="Where trials run.",
    ),
    click.option("--workers", type=int, metavar="N", help="Trials at once. By default as many as fit."),
)
_folder_argument = click.argument("dir", type=_PATH)
_json_flag = _flag("--json", help="Print JSON.")
_columns_option = click.option(
    "--columns", metavar="A,B=SHORT", help="The parameters and metrics that the table or the CSV shows."
)


def _sweep_parameters(command: _CommandFunction) -> _CommandFunction:
    """Add the arguments that `plan` and `run` both take."""
    for parameter in reversed(_SWEEP_PARAMETERS):
        command = parameter(command)
    return command


def _read_source(file: str, overrides: tuple[str, ...], changes: tuple[str, ...], **flags: Any) -> Source:
    from besom.spec.key_changes import split_changes
    from besom.spec.overrides import split_overrides
    from besom.spec.source import Source

    given = dict(flags)
    for name, value in flags.items():
        if isinstance(value, tuple):  # from a flag that may be repeated
            given[name] = list(value) if value else None
    changed_keys = split_changes(changes)
    for name, value in given.items():
        if name in changed_keys and value is not None and value is not False:
            raise click.UsageError(f"--{name} and --set {name} give the same key; keep one")
    return Source.from_file(file, changed_keys).with_flags(given, split_overrides(overrides))


def _parse_columns(text: str | None) -> dict[str, str]:
    """Read "A,B=SHORT" into the header of each name."""
    pairs = (item.strip().partition("=") for item in (text or "").split(",") if item.strip())
    return {name: header or name for name, _, header in pairs}


@app.command("init")
@click.argument("function", type=_PATH)
@click.argument("file", type=_PATH, default="sweep.toml")
def init_command(function: str, file: str) -> None:
    """Write a first sweep file from a function's config, or from an Optuna objective.

    FUNCTION is as train.py:train or package.module:name. FILE is sweep.toml by default, and must not exist.
    """
    from besom.cli.init import write_starter

    write_starter(function, file)


@app.command("plan")
@_sweep_parameters
@_json_flag
def plan_command(dir: str | None, on: str, workers: int | None, json: bool, **sweep: Any) -> None:
    """Check a sweep, and show what a run would do.

    FILE is the sweep file: TOML, YAML or JSON. KEY=VALUE overrides a parameter.
    """
    from besom.cli import output
    from besom.driver.plan import plan

    facts, lines = plan(_read_source(**sweep), dir, on, workers)
    output.show_plan(facts, lines, as_json=json)


@app.command("run")
@_sweep_parameters
@_flag("--retry-failed", help="Run the failed trials again.")
@_flag("--keep-results", help="Keep them although the target changed.")
@_flag("--confirm", help="Then rerun each cell's leaders on fresh seeds.")
@_flag("--update", help="Hand the edited file, and --workers, to the run under way.")
@_flag("--detach", "in_background", help="Run in the background, and survive logging out.")
@_flag("--debug", "in_debugger", help="Run one trial in the foreground, unrecorded.")
def run_command(
    dir: str | None,
    on: str,
    workers: int | None,
    retry_failed: bool,
    keep_results: bool,
    confirm: bool,
    update: bool,
    in_background: bool,
    in_debugger: bool,
    **sweep: Any,
) -> None:
    """Run the trials that are missing.

    FILE is the sweep file: TOML, YAML or JSON. KEY=VALUE overrides a parameter.
    """
    with uncollected():
        from besom.driver.run import RunOptions, run

    if in_debugger and in_background:
        raise click.UsageError("--debug runs in the foreground, so it does not go with --detach")
    if update and (in_debugger or keep_results):
        raise click.UsageError("--update changes a running sweep, so it goes with neither --debug nor --keep-results")
    source = _read_source(**sweep, confirm=confirm)
    if update:
        from besom.driver.update import send_update

        steering.show_reply(send_update(source, dir, workers=workers, on=on, retry_failed=retry_failed).lines)
        return
    options = RunOptions(
        dir=dir, workers=workers, on=on, retry_failed=retry_failed, keep_results=keep_results, confirm=confirm
    )
    if in_debugger:
        from besom.driver.debug import debug

        succeeded = debug(source, options)
        sys.exit(0 if succeeded else 1)
    if in_background:
        from besom.cli import output
        from besom.driver.detach import detach

        output.show_detached(detach(source, options))
    else:
        sys.exit(run(source, options).exit_code)


app.add_command(rerun_command)


@app.command("status")
@_folder_argument
@_json_flag
def status_command(dir: str, json: bool) -> None:
    """Show how far a sweep is, and what is running.

    DIR is the sweep's folder, or its file.
    """
    from besom.cli import output

    output.show_status(dir, as_json=json)


@app.command("logs")
@_folder_argument
@click.argument("trial", required=False)
@click.option("--tail", type=click.IntRange(min=1), metavar="N", help="Only the last lines.")
@_flag("--follow", "-f", help="Keep printing until the attempt ends.")
def logs_command(dir: str, trial: str | None, tail: int | None, follow: bool) -> None:
    """Print a trial's logs, or the ends of several.

    DIR is the sweep's folder, or its file. TRIAL is an id, or its start, or a name; without it, the failed, running
    and latest trials are shown.
    """
    from besom.api.results import find_folder
    from besom.cli.logs import read_logs

    for text in read_logs(find_folder(dir), wanted=trial, lines=tail, follow=follow):
        sys.stdout.write(text)
        sys.stdout.flush()


app.add_command(steering.add_command)
app.add_command(steering.cancel_command)


@app.command("results")
@click.argument("dir", type=_PATH, nargs=-1, required=True)
@click.option(
    "--format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="The table, which is the default, ranks configurations; the others list trials.",
)
@_flag("--all", help="Include the trials that edits have set aside.")
@_flag("--curves", help="A row for each reported number, as CSV or JSON.")
@_columns_option
@click.option("--where", metavar="EXPRESSION", help="Only those for which it is true.")
@click.option("--sort", metavar="[-]NAME", help="Order by a parameter, a metric or a field.")
def results_command(
    dir: tuple[str, ...], format: str, all: bool, curves: bool, columns: str | None, where: str | None, sort: str | None
) -> None:
    """Rank the configurations, or export the trials.

    DIR is the sweep's folder, or its file. Several sweeps are shown in one table.
    """
    from besom.cli import output

    if len(dir) > 1:
        from besom.cli.comparison import show_comparison

        show = partial(show_comparison, dir)
    else:
        show = partial(output.show_results, dir[0])
    show(
        output_format=format,
        include_aside=all,
        curves=curves,
        columns=_parse_columns(columns),
        where=where,
        sort=sort,
    )


@app.command("best", context_settings={"allow_extra_args": True})
@_folder_argument
@_flag("--predict", help="Give the searched values for the cell whose KEY=VALUE pairs follow.")
@_json_flag
@click.option("--export", type=_PATH, metavar="FOLDER", help="Write the best checkpoint and its settings.")
@_columns_option
def best_command(dir: str, predict: bool, json: bool, export: str | None, columns: str | None) -> None:
    """Show the winner of each cell, or predict one for a cell that was not run.

    DIR is the sweep's folder, or its file. To predict, write as in: besom best DIR --predict width=4096
    """
    from besom.cli import output

    cell = click.get_current_context().args
    if predict:
        from besom.cli.predict import show_prediction

        if export is not None or columns is not None:
            raise click.UsageError("--predict is about a cell that was not run, so --export and --columns do not apply")
        show_prediction(dir, cell, as_json=json)
        return
    if cell:
        raise click.UsageError(f"Got unexpected extra argument ({cell[0]}); KEY=VALUE goes with --predict")
    output.show_best(dir, as_json=json, export=export, columns=_parse_columns(columns))


@app.command("report")
@click.argument("dir", type=_PATH, nargs=-1, required=True)
@_flag("--serve", help="Show it live, to this machine only.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="For --serve. By default any free one."
)
def report_command(dir: tuple[str, ...], serve: bool, port: int) -> None:
    """Write the dashboard as one file, or serve it live.

    DIR is the sweep's folder, or its file. Several sweeps are shown side by side.
    """
    from besom.cli import report

    if serve:
        report.serve_page(dir, port)
    else:
        report.write_page(dir)


app.add_command(ls_command)
app.add_command(clean_command)


@app.command("schema")
def schema_command() -> None:
    """Print the JSON Schema of the sweep file, for editors."""
    from besom.spec.schema import schema_text

    sys.stdout.write(schema_text())
