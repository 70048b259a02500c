"""The copy of the code that a run's jobs import, so that an edit does not reach those that wait in the queue."""

from __future__ import annotations

from contextlib import suppress

from msgspec import Struct

from besom.executors.backend import Note
from besom.executors.snapshot import CODE_SUFFIXES, ProjectTooLargeError, find_project, take_snapshot
from besom.executors.workload import Workload


class CodeCopy(Struct):
    """Where jobs find the code.

    Attributes:
        folders: The project's folder and its copy, unless none was made.
        watched: The files that jobs still run from their own places, with the times of their last changes, so that an
            edit can be flagged.
    """

    folders: tuple[str, str] | None
    watched: dict[str, int]


def copy_code(workload: Workload, snapshot: bool, note: Note) -> CodeCopy:
    """Copy the project's sources into the sweep's folder, if a `snapshot` is wanted and they are not too large."""
    folders = None
    live_files = list(workload.code_files)
    try:
        project = find_project(workload.workdir, workload.code_files)
        project.check_size(project.sources)
        live_files += [project.top / file for file in project.sources if file.suffix.lower() in CODE_SUFFIXES]
        if snapshot:
            folders = (str(project.top), str(take_snapshot(project, workload.sweep_dir / "code")))
            if _runs_only_the_copy(workload):
                live_files = []
    except ProjectTooLargeError as error:
        if snapshot:
            note(f"warning: jobs will run the code as they find it, since it is too large to copy: {error}")
    watched = {}
    for file in live_files:
        with suppress(OSError):
            watched[str(file)] = file.stat().st_mtime_ns
    return CodeCopy(folders, watched)


def _runs_only_the_copy(workload: Workload) -> bool:
    """A Python script imports from beside itself; a shell script or `python -m`, from the working directory."""
    if workload.command_start is None:
        return True
    scripts = [file.suffix for file in workload.code_files if file.suffix.lower() in CODE_SUFFIXES]
    return scripts[:1] == [".py"] and "-m" not in workload.command_start
