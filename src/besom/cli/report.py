"""`besom report`: writing the page of one sweep or several, or serving it live."""

from __future__ import annotations

from collections.abc import Sequence

from besom.analysis.findings import SweepAnalysis
from besom.api.overview import sweep_labels
from besom.api.results import find_folder
from besom.cli.output import read_sweep
from besom.common.errors import InputError
from besom.dashboard.actions import Action, QueueVariant, SetWorkers, StopTrial
from besom.dashboard.page import ShownSweep, write_comparison, write_report
from besom.state.requests import Reply
from besom.store.folder import SweepFolder
from besom.store.lease import live_holder
from besom.terminal.text import printable, shown_path


def write_page(locations: Sequence[str]) -> None:
    """Write report.html into a sweep's folder; or for several sweeps, comparison.html into that of the first."""
    states, folders = zip(*map(read_sweep, locations), strict=True)
    sweeps = [
        ShownSweep(label, SweepAnalysis(state), folder.root, running=live_holder(folder.journal) is not None)
        for label, state, folder in zip(sweep_labels(folders), states, folders, strict=True)
    ]
    root = folders[0].root
    try:
        if len(sweeps) > 1:
            written = write_comparison(sweeps, root)
        else:
            written = write_report(sweeps[0].analysis, root, sweeps[0].running)
    except OSError as error:
        message = f"the report cannot be written ({error.strerror}); use --serve"
        raise InputError(message, source=locations[0]) from None
    print(printable(f"Wrote {shown_path(written)}"))


def serve_page(locations: Sequence[str], port: int) -> None:
    """Keep the page of these sweeps live on a port, until Ctrl-C."""
    from besom.dashboard.live import LiveSweep
    from besom.dashboard.server import DashboardServer

    folders = list(map(find_folder, locations))
    sweeps = list(map(LiveSweep, sweep_labels(folders), folders))
    with DashboardServer(sweeps, port, _act) as server:
        print(f"The report is live at {server.link} until Ctrl-C")
        print("Whoever has this link can steer the sweep. Without its token, the page is read-only", flush=True)
        for sweep in sweeps:
            sweep.refresh()  # while the browser opens
        server.serve_forever()


def _act(folder: SweepFolder, action: Action) -> Reply:
    from besom.driver.steer import add, cancel_trials
    from besom.driver.update import set_workers

    match action:
        case StopTrial():
            return cancel_trials(folder, [action.trial])
        case QueueVariant():
            return add(folder, action.values, like=action.trial)
        case SetWorkers():
            return set_workers(folder, action.workers)
