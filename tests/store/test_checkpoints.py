"""Checkpoints: when they are saved, resuming from them, how many are kept, and exporting the winner's."""

import json
import signal

import pytest

from support import STEPPER, snapshot, wait_until

CODE = """
LOSSES = [5, 4, 1, 3, 2, 6]

def save(folder, step):
    (folder / "step").write_text(str(step))
    note(step, "saves")
    during_save(step)

def during_save(step): pass
def before(step): pass

def train(config):
    checkpoint = besom.trial().checkpoint
    for step in range(int((checkpoint / "step").read_text()) + 1 if checkpoint else 1, 7):
        before(step)
        note(step)
        besom.report(step=step, loss=LOSSES[step - 1] + config.get("a", 0), save=lambda folder: save(folder, step))

def first_time():
    return not os.path.exists("again") and not pathlib.Path("again").touch()
"""
WHOLE_CURVE = list(enumerate([5, 4, 1, 3, 2, 6], 1))


def kept(project):
    return sorted(int((folder / "step").read_text()) for folder in project.folder.glob("trials/*/*/checkpoints/*"))


def curve(project):
    return [(row["step"], row["value"]) for row in project.trials("--curves")]


@pytest.mark.parametrize(
    ("keys", "saves", "left", "winning"),
    [
        ("", [6], [6], 6),
        ("score = 'best'", [1, 2, 3, 6], [3], 3),
        ("checkpoints.every = 2", [2, 4, 6], [6], 6),
        ("checkpoints = { every = 1, keep = 3 }\nscore = 'best'", [1, 2, 3, 4, 5, 6], [3, 5, 6], 3),
    ],
)
def test_what_is_saved_and_what_is_kept(project, keys, saves, left, winning):
    project.code(CODE)
    project.sweep(f"minimize = 'loss'\n{keys}")
    project.run()
    assert (project.calls("saves"), kept(project)) == (saves, left)
    best = project.results().best
    assert best.step == int((best.checkpoint / "step").read_text()) == winning


def test_a_retry_resumes_from_the_last_checkpoint_with_no_doubled_steps(project):
    project.code(CODE + "def before(step): assert not (step == 4 and first_time())")
    project.sweep("minimize = 'loss'\nretries = 1\ncheckpoints.every = 2")
    project.run()
    assert project.calls() == [1, 2, 3, 3, 4, 5, 6]
    assert curve(project) == WHOLE_CURVE


def test_a_crash_during_a_save_leaves_the_previous_checkpoint(project):
    project.code(CODE + "def during_save(step): step == 4 and first_time() and os._exit(9)")
    project.sweep("minimize = 'loss'\nretries = 1\ncheckpoints.every = 2")
    project.run()
    assert project.calls() == [1, 2, 3, 4, 3, 4, 5, 6]
    assert (curve(project), kept(project)) == (WHOLE_CURVE, [6])


def test_a_crash_during_the_final_save_is_not_taken_for_success_without_a_checkpoint(project):
    project.code(CODE + "def during_save(step): first_time() and os._exit(9)")
    project.sweep("minimize = 'loss'\nretries = 1")
    project.run()
    assert (curve(project), kept(project)) == (WHOLE_CURVE, [6])


def test_an_interrupted_trial_saves_at_its_next_report_and_resumes_there(project):
    project.code(CODE + "def before(step): step == 3 and wait_for('go')")
    project.sweep("minimize = 'loss'")
    run = project.start_run()
    wait_until(lambda: project.calls() == [1, 2] and project.results().trials[0].step == 2)
    run.send_signal(signal.SIGINT)
    wait_until(lambda: project.has_order("pause"))
    project.touch("go")
    assert run.wait() == 130
    assert kept(project) == [3]
    project.run()
    assert (project.calls(), curve(project)) == ([1, 2, 3, 4, 5, 6], WHOLE_CURVE)


SHELL = """
step=$(cat "$BESOM_TRIAL_CHECKPOINT/step" 2>/dev/null || echo 0)
while [ "$step" -lt 4 ]; do
    step=$((step + 1))
    echo $step >> calls
    [ $step = 3 ] && [ ! -e again ] && touch again && exit 1
    mkdir "$BESOM_TRIAL_DIR/saved-$step" && echo $step > "$BESOM_TRIAL_DIR/saved-$step/step"
    echo "besom: {\\"step\\": $step, \\"loss\\": $step, \\"checkpoint\\": \\"saved-$step\\"}"
done
"""


def test_a_program_in_any_language_saves_and_resumes(project):
    project.write("train.sh", SHELL)
    project.sweep("minimize = 'loss'\nretries = 1", "command = 'sh train.sh'")
    project.run()
    assert project.calls() == [1, 2, 3, 3, 4]
    assert (curve(project), kept(project)) == ([(step, step) for step in (1, 2, 3, 4)], [4])


@pytest.fixture
def exported(project):
    project.code(CODE)
    project.sweep("minimize = 'loss'\nscore = 'best'\nparams.a = [2, 1]")
    project.run()
    project.besom("best", "sweep.toml", "--export", "model")
    return project.root / "model"


def test_export_writes_the_checkpoint_that_earned_the_score(exported):
    assert sorted(path.name for path in exported.iterdir()) == ["hyperparameters.json", "step"]
    facts = json.loads((exported / "hyperparameters.json").read_text())
    assert ((exported / "step").read_text(), facts["params"], facts["score"], facts["step"]) == ("3", {"a": 1}, 2, 3)


def test_export_replaces_an_earlier_one_and_keeps_what_the_user_added(project, exported):
    (exported / "notes.txt").write_text("mine")
    project.run("a=0")
    project.besom("best", "sweep.toml", "--export", "model")
    assert json.loads((exported / "hyperparameters.json").read_text())["params"] == {"a": 0}
    assert (exported / "notes.txt").read_text() == "mine"


def test_an_export_that_fails_leaves_the_earlier_one(project, exported):
    before = snapshot(exported)
    (project.results().best.checkpoint / "dangling").symlink_to("nowhere")
    assert "nothing was changed" in project.besom("best", "sweep.toml", "--export", "model", expect=2).err
    assert snapshot(exported) == before
    assert not list(project.root.glob(".model*"))


def test_export_refuses_a_folder_that_it_did_not_write(project, exported):
    project.write("mine/hyperparameters.json", '{"lr": 1}')
    assert "besom did not write it" in project.besom("best", "sweep.toml", "--export", "mine", expect=2).err
    assert list(snapshot(project.root / "mine").values()) == [b'{"lr": 1}']


def test_export_does_not_replace_a_model_with_nothing(project, exported):
    project.code("def train(config): return -1")
    project.run("a=0")
    assert "no checkpoint to replace it" in project.besom("best", "sweep.toml", "--export", "model", expect=2).err
    assert (exported / "step").exists()


def test_a_command_may_take_its_time_to_save_after_its_last_step(project):
    project.write("train.sh", "echo loss=1; sleep 3; touch model")
    project.sweep(
        "minimize = 'loss'\nmetrics.loss = '=(.*)'\nschedule = { method = 'asha', max_step = 1 }",
        "command = 'sh train.sh'",
    )
    project.run()
    assert (project.root / "model").exists()


def test_a_clone_made_at_the_last_step_has_its_parents_score(project):
    project.code(STEPPER)
    project.sweep(
        "minimize = 'loss'\nsamples = 4\nschedule = { method = 'pbt', max_step = 11, interval = 10 }\n"
        "params.x = { min = 0.0, max = 1.0 }"
    )
    assert "no trial got beyond step 10" in project.run().text
    results = project.results()
    assert [trial.score for trial in results.trials if trial.parent] == [results.best.score]
    assert results.best.checkpoint


def test_a_trial_stopped_at_nan_has_diverged_even_if_its_best_report_counts(project):
    project.code("def train(config): [besom.report(step=s, loss=1 if s == 1 else float('nan')) for s in (1, 2, 3)]")
    project.sweep("minimize = 'loss'\nscore = 'best'\nschedule = { method = 'median', min_step = 2, max_step = 3 }")
    project.run()
    assert (project.states(), project.results().best) == (["diverged"], None)


@pytest.mark.parametrize(("lose_a_file", "resumed"), [(False, True), (True, False)])
def test_a_checkpoint_that_has_lost_a_file_is_not_resumed_from(project, lose_a_file, resumed):
    project.code("""
        def train(config):
            note(besom.trial().checkpoint is not None)
            if besom.trial().checkpoint is None:
                besom.report(step=1, loss=1, save=lambda folder: [(folder / name).touch() for name in "ab"])
            assert os.path.exists("mended")
    """)
    project.sweep("checkpoints.every = 1")
    project.run(expect=1)
    if lose_a_file:
        next(project.folder.glob("trials/*/*/checkpoints/*/b")).unlink()
    project.touch("mended")
    project.run("--retry-failed")
    assert project.calls() == [False, resumed]
