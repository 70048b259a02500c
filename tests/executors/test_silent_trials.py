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
    assert sorted(folders) == [*range(50), 60, 70, 110, 120, 160, 170]
    for x, folder in folders.items():
        written = str(x) if x % 50 in (10, 20) else ""
        assert "".join(file.read_text() for file in folder.iterdir()).strip() == written
    wait_until(lambda: not list(project.folder.glob("trials/*/.spare*")))
    assert len(files_of(project)) == 200 + 2 * len(folders) + 4  # attempts, folders with their logs, and models
    assert project.besom("logs", "sweep.toml", "x199").out.endswith("x199, attempt 1, done <==\n")


def test_no_control_messages_are_left_of_an_attempt(project):
    project.code("""
        def train(config):
            for step in range(1, 4):
                besom.report(step=step, loss=config["x"])
    """)
    project.sweep("minimize = 'loss'\nparams.x = [1, 2, 3]\nschedule = { method = 'asha', max_step = 3 }")
    project.run("--workers", 1)
    assert [path.suffix for path in project.folder.glob("attempts/*/*")] == [".jsonl"] * 3
