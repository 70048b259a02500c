import pytest

import besom
from support import wait_until


def files_of(project):
    return sorted(path for name in ("trials", "attempts") for path in project.folder.glob(f"{name}/*/**/*"))


@pytest.mark.parametrize("reuse", ["true", "false"])
def test_a_trial_that_wrote_nothing_leaves_one_file_and_the_others_keep_their_own(project, reuse):
    project.code("""
        def train(config):
            folder = besom.trial().dir
            assert [file.stat().st_size for file in folder.iterdir()] == [0]
            if config["x"] % 50 == 10:
                print(config["x"])
            if config["x"] % 50 == 20:
                (folder / "model").write_text(str(config["x"]))
            return config["x"]
    """)
    project.sweep(f"minimize = 'loss'\nreuse_workers = {reuse}\nparams.x = {list(range(200))}")
    project.run()
    folders = {trial.params["x"]: trial.dir for trial in besom.load(project.folder).trials if trial.dir.exists()}
    assert sorted(folders) == [10, 20, 60, 70, 110, 120, 160, 170]
    for x, folder in folders.items():
        assert "".join(file.read_text() for file in folder.iterdir()).strip() == str(x)
    assert len([path for path in files_of(project) if ".spare" not in str(path)]) == 200 + 8 + 12
    wait_until(lambda: not list(project.folder.glob("trials/*/.spare*")))


def test_silent_trials_under_a_schedule_leave_one_file_for_each_attempt_and_still_have_logs_to_show(project):
    project.code("""
        def train(config):
            for step in range(1, 4):
                besom.report(step=step, loss=config["x"])
    """)
    project.sweep("minimize = 'loss'\nparams.x = [1, 2, 3]\nschedule = { method = 'asha', max_step = 3 }")
    project.run("--workers", 1)
    assert [path.suffix for path in files_of(project)] == [".jsonl"] * 3
    assert project.besom("logs", "sweep.toml", "x1").out.endswith("x1, attempt 1, done <==\n")
