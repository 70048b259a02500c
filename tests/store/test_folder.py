"""The sweep folder: shared disks, damage, copies and format versions."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import besom
from besom.state.attempts import ControlMessage
from besom.store.attempt_files import ControlReader, send_control
from besom.store.lease import Lease, LeaseLost
from support import snapshot, wait_until

FIXTURES = Path(__file__).parent / "formats"

NO_LOCKS = """
import errno, fcntl
def refuse(*arguments): raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock = fcntl.lockf = refuse
"""


def small_sweep(project):
    project.code("def train(config): note(config); return config['a']")
    project.sweep("minimize = 'loss'\nparams.a = [1, 2, 3]")
    project.run()


def test_32_reporters_without_file_locks_and_with_a_half_written_line(project, monkeypatch):
    project.write("site/sitecustomize.py", NO_LOCKS)
    monkeypatch.setenv("PYTHONPATH", str(project.root / "site"))
    project.code("""
        def train(config):
            note(config)
            wait_for("go")
            for step in range(1, 51):
                besom.report(step=step, loss=config["a"] + step)
            if config["a"] == 7:
                note({"type": "report", "time": 0, "step": 51, "metrics": {"loss": 1}}, os.environ["BESOM_ATTEMPT"])
                os.truncate(os.environ["BESOM_ATTEMPT"], os.path.getsize(os.environ["BESOM_ATTEMPT"]) - 9)
                os._exit(0)
    """)
    project.sweep(f"minimize = 'loss'\nparams.a = {list(range(32))}")
    run = project.start_run(workers=32)
    wait_until(lambda: len(project.calls()) == 32)
    project.touch("go")
    assert run.wait() == 0
    assert [row["value"] for row in project.trials("--curves")] == [a + s for a in range(32) for s in range(1, 51)]


def test_damage_in_the_middle_of_the_journal_is_reported_and_left_as_it_is(project):
    small_sweep(project)
    (segment,) = (project.folder / "journal").glob("*.events")
    segment.write_bytes(segment.read_bytes().replace(b'"a":2', b'"a":7', 1))
    before = snapshot(project.folder)
    for command in ("results", "run"):
        assert "the journal is damaged here" in project.besom(command, "sweep.toml", expect=2).err
    assert snapshot(project.folder) == before


@pytest.mark.parametrize(
    ("spoilt", "after", "code"), [(1, b"", 0), (1, b"\r\n\n", 0), (0, bytes(4096), 0), (2, b"", 2)]
)
def test_only_the_last_line_of_the_journal_may_be_torn(project, spoilt, after, code):
    small_sweep(project)
    (segment,) = (project.folder / "journal").glob("*.events")
    segment.write_bytes(b'"typo"'.join(segment.read_bytes().rsplit(b'"type"', spoilt)) + after)
    assert ("the journal is damaged here" in project.besom("results", "sweep.toml", expect=code).err) == bool(code)


def test_a_tilde_that_names_no_user_is_part_of_the_name(project):
    project.write("~draft.toml", "command = 'true'")
    project.besom("run", "~draft.toml", "--dir", "~no-such-user")
    assert (project.root / "~no-such-user/besom.json").exists()
    project.besom("status", "~no-such-user")
    for command in ("run", "status", "init train.py:train"):
        assert "~nobody-at-all" in project.besom(*command.split(), "~nobody-at-all/sweep.toml", expect=2).err


def test_bad_input_and_reading_leave_an_existing_folder_untouched(project):
    small_sweep(project)
    before = snapshot(project.folder)
    project.run("a=[]", expect=2)
    for command in ("plan", "status", "results", "best", "logs", "cancel"):
        project.besom(command, "sweep.toml")
    assert snapshot(project.folder) == before


@pytest.mark.parametrize("command", ["run", "plan", "status", "results"])
def test_a_newer_format_is_refused(project, command):
    small_sweep(project)
    (project.folder / "besom.json").write_text('{"format": 99}')
    assert "newer besom (folder format 99" in project.besom(command, "sweep.toml", expect=2).err


def test_a_moved_folder_goes_on(project):
    small_sweep(project)
    project.folder.rename("elsewhere")
    project.run("--dir", "elsewhere", "a=[1,2,3,4]")
    assert len(project.calls()) == 4
    assert all(trial.dir.is_dir() for trial in besom.load("elsewhere").trials)


def test_a_holder_on_another_host_is_replaced_only_once_it_is_silent(tmp_path):
    first = Lease(tmp_path)
    (file,) = tmp_path.glob("*.lease")
    holder = json.loads(file.read_text())
    holder["process"]["host"] = "far-away"
    file.write_text(json.dumps(holder))
    with pytest.raises(besom.InputError, match="on far-away"):
        Lease(tmp_path)
    os.utime(file, (0, 0))
    second = Lease(tmp_path)
    with pytest.raises(LeaseLost):
        first.check()
    first.release()
    second.check()
    second.release()


def open_fixture(project, format):
    shutil.copytree(FIXTURES / format, project.root, dirs_exist_ok=True)
    expected = json.loads((project.root / "expected.json").read_text())
    found = json.loads(
        project.besom("results", "folder", "--format", "json", "--all").out.replace(f"{project.root}/", "")
    )
    assert [{key: row[key] for key in old} for row, old in zip(found, expected, strict=True)] == expected


def test_a_folder_of_format_1_opens_whole_and_goes_on(project):
    open_fixture(project, "1")
    assert (besom.load("folder").best.checkpoint / "epoch").read_text() == "4"
    project.run("--dir", "folder", expect=1)
    assert not (project.root / "calls").exists()
    project.run("--dir", "folder", "--samples", 5, expect=1)
    assert len(besom.load("folder").ranking) == 5
    assert json.loads((project.root / "folder/besom.json").read_text()) == {"format": 1}


def test_a_folder_of_format_2_opens_whole_and_takes_its_waiting_request(project):
    open_fixture(project, "2")
    project.run("--dir", "folder")
    trials = {trial.params["x"]: (trial.state, trial.step) for trial in besom.load("folder").trials}
    done = dict.fromkeys([0.25, 0.5, 1, 4], ("done", 4))
    assert trials == done | {2: ("stopped", 2), 3: ("stopped", 2), 8: ("stopped", None)}
    assert sum(trial.attempts for trial in besom.load("folder").trials) == 10


def test_a_folder_of_format_3_opens_whole_and_goes_on_without_its_source(project):
    open_fixture(project, "3")
    assert [each.feasible for each in besom.load("folder").ranking] == [True, True, False]
    assert "earlier.csv: 5 of 5 results can be used" in project.run("--dir", "folder", "--samples", 4).text
    assert len(besom.load("folder").trials) == 4
    project.besom("add", "folder", "x=0.1")
    assert json.loads((project.root / "folder/besom.json").read_text()) == {"format": 3}


def test_a_folder_of_format_4_opens_whole_and_goes_on(project):
    open_fixture(project, "4")
    project.run("--dir", "folder", "x=[1,2,3,4]")
    assert [trial.attempts for trial in besom.load("folder").trials] == [1] * 4
    rows = json.loads(project.besom("results", "folder", "--curves", "--format", "json").out)
    assert [row["value"] for row in rows] == [x + 1 / step for x in (1, 2, 3, 4) for step in range(1, 13)]


def test_a_folder_of_format_1_has_its_leaders_trained_on_and_becomes_format_2(project):
    open_fixture(project, "1")
    project.edit("range(first, 5)", "range(first, 7)", "train.py")
    project.run("--dir", "folder", "--set", "schedule.max_step=6", expect=1)
    assert {trial.step for trial in besom.load("folder").trials if trial.state == "done"} == {6}
    assert json.loads((project.root / "folder/besom.json").read_text()) == {"format": 2}


def test_an_attempt_ignores_orders_from_a_deposed_controller(tmp_path):
    file = str(tmp_path / "trial.1.jsonl")
    reader = ControlReader(SimpleNamespace(lead=file, notice=None, until=None))
    send_control(file, ControlMessage("run", 9, epoch=2))
    send_control(file, ControlMessage("stop", epoch=1))
    assert reader.given() == ControlMessage("run", 9, epoch=2)
    send_control(file, ControlMessage("pause", epoch=3))
    assert reader.given().action == "pause"
