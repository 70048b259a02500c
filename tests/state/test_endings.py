"""Whether a trial has finished: after a signal, and at max_step."""

import pytest

FUNCTION = 'function = "train.py:train"'
COMMAND = 'command = "python train.py"'
AS_COMMAND = """
if __name__ == "__main__":
    train(besom.trial().params)
"""
PRINTING = """
def report(**fields):
    print("besom:", json.dumps(fields))
"""
SCHEDULE = "minimize = 'loss'\nschedule = { method = 'asha', max_step = 3 }\n"

SIGNALLED = """
def train(config):
    stopping = []
    handlers = {
        "returns": lambda *_: stopping.append(True),
        "exits": lambda *_: sys.exit(0),
        "vanishes": lambda *_: os._exit(0),
        "raises": lambda *_: 1 / 0,
    }
    signal.signal(signal.SIGTERM, handlers[config["how"]])
    assert signal.getsignal(signal.SIGTERM) is handlers[config["how"]]
    for step in (1, 2, 3):
        besom.report(step=step, loss=1 / step)
        if not besom.trial().dir.joinpath("signalled").exists():
            besom.trial().dir.joinpath("signalled").touch()
            os.kill(os.getpid(), signal.SIGTERM)
        if stopping:
            break
"""


@pytest.mark.parametrize("target", [FUNCTION, COMMAND])
def test_no_exit_after_a_caught_sigterm_counts_as_finished(project, target):
    project.code(SIGNALLED + AS_COMMAND)
    project.sweep("minimize = 'loss'\nparams.how = ['returns', 'exits', 'vanishes', 'raises']", target)
    project.run(expect=1)
    assert all(trial.state == "failed" and "caught SIGTERM" in trial.error for trial in project.results().trials)
    project.run()
    assert [(trial.state, trial.step) for trial in project.results().trials] == [("done", 3)] * 4


def test_an_exit_after_sigusr1_is_resumed_too(project):
    project.code(SIGNALLED.replace("SIGTERM", "SIGUSR1") + AS_COMMAND)
    project.sweep("minimize = 'loss'\nretries = 1\nparams.how = 'exits'", COMMAND)
    project.run()
    assert [(trial.state, trial.step, trial.attempts) for trial in project.results().trials] == [("done", 3, 2)]


def test_a_signal_before_a_commands_first_call_of_besom_is_noticed(project):
    project.code("""
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.kill(os.getpid(), signal.SIGTERM)
        print('besom: {"loss": 1}')
    """)
    project.sweep("minimize = 'loss'", COMMAND)
    assert "caught SIGTERM" in project.run(expect=1).text


@pytest.mark.parametrize("target", [FUNCTION, COMMAND])
def test_a_trial_may_end_its_own_helpers_by_sigterm(project, target):
    helper = "import besom, signal, sys; signal.signal(15, lambda *_: sys.exit(0)); signal.raise_signal(15)"
    project.code(
        f"def train(config): subprocess.run([sys.executable, '-c', {helper!r}]); besom.report(loss=1)" + AS_COMMAND
    )
    project.sweep("minimize = 'loss'", target)
    project.run()
    assert project.states() == ["done"]


TRAINING = """
def train(config):
    for fold in range(config["folds"]):
        for step in range(1, config["epochs"] + 1):
            report(step=step, loss=1 / (step + fold))
    report(tested=1)
"""


@pytest.mark.parametrize(
    ("target", "report"), [(FUNCTION, "report = besom.report"), (COMMAND, "report = besom.report"), (COMMAND, PRINTING)]
)
def test_the_code_after_max_step_runs_unless_it_reports_a_later_step(project, target, report):
    project.code(report + TRAINING + AS_COMMAND)
    project.sweep(SCHEDULE + "params = { folds = 2, epochs = 3 }", target)
    assert "cut" not in project.run().text.split()
    (trial,) = project.results().trials
    assert (trial.state, trial.step, trial.metrics) == ("done", 3, {"loss": 0.25, "tested": 1})
    assert "max_step = 3 cut 1 trial" in project.run("epochs=5").text
    (trial,) = project.results().trials
    assert (trial.state, trial.step, trial.metrics) == ("done", 3, {"loss": 1 / 3})


@pytest.mark.parametrize("action", ["pause", "stop"])
def test_a_verdict_that_comes_after_max_step_leaves_the_next_fold_alone(project, action):
    project.code(f"""
        from besom.state.attempts import PAUSE_SECONDS, ControlMessage
        from besom.store.attempt_files import send_control

        def train(config):
            besom.report(step=3, loss=2)
            send_control(os.environ["BESOM_ATTEMPT"], ControlMessage({action!r}, within=PAUSE_SECONDS))
            for step in (1, 2, 3):
                besom.report(step=step, loss=1, save=lambda folder: None)
    """)
    project.sweep(SCHEDULE)
    project.run()
    (trial,) = project.results().trials
    assert (trial.state, trial.attempts, trial.score) == ("done", 1, 1)


def test_a_trial_that_is_evicted_while_it_tests_does_only_that_again(project):
    project.code("""
        def train(config):
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            if not besom.trial().checkpoint:
                besom.report(step=3, loss=1, save=lambda folder: (folder / "model").touch())
                os.kill(os.getpid(), signal.SIGTERM)
            return {"tested": 1}
    """)
    project.sweep(SCHEDULE + "retries = 1")
    project.run()
    (trial,) = project.results().trials
    assert (trial.state, trial.attempts, trial.metrics) == ("done", 2, {"loss": 1, "tested": 1})


def test_ranks_may_report_twice_at_one_step(project):
    project.code("""
        def train(config):
            rank = besom.trial().rank
            for step in (1, 2, 3):
                shared(f"{step}-{rank}").touch()
                wait_for(f"{step}-{1 - rank}")
                besom.report(step=step, train_loss=2)
                besom.report(step=step, loss=1)
            note(rank)
    """)
    project.sweep(SCHEDULE + "resources = { tasks_per_node = 2, timeout = 60 }")
    project.run()
    assert sorted(project.calls()) == [0, 1]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return '0.5'", "the text '0.5'"),
        ("besom.report(acc=1); return 'ok'", "the text 'ok'"),
        ("return [1]", "type list"),
    ],
)
def test_a_result_that_is_no_number_is_named(project, body, words):
    project.code(f"def train(config): {body}")
    project.sweep("minimize = 'loss'")
    project.run(expect=1)
    assert words in project.results().trials[0].error
