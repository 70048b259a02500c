"""What a trial inherits, and what keeps a command from starting or from being read."""

import pytest


def test_an_outer_launchers_variables_do_not_reach_a_trial(project, monkeypatch):
    outer = ["RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_PORT", "SLURM_PROCID", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE"]
    for name in (*outer, "SLURM_JOB_ID"):
        monkeypatch.setenv(name, "2")
    project.code("def train(config): note(list(os.environ)); besom.report(loss=1)")
    project.sweep("minimize = 'loss'\nenv.NODE_RANK = '0'\nresources.timeout = 60")
    project.run()
    (names,) = project.calls()
    assert set(names).isdisjoint(outer)
    assert {"SLURM_JOB_ID", "NODE_RANK"} <= set(names)


@pytest.mark.parametrize("spawn", ["", "1"])
def test_a_reused_worker_drops_a_trials_alarm_and_handlers(project, monkeypatch, spawn):
    monkeypatch.setenv("BESOM_SPAWN", spawn)
    project.code("""
        def imported(*_): pass
        signal.signal(signal.SIGUSR1, imported)

        def train(config):
            kept = signal.signal(signal.SIGUSR1, print) is imported
            dropped = signal.signal(signal.SIGTERM, print) == signal.SIG_DFL
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
            note([os.getpid(), kept, dropped, len(blocked), signal.alarm(1000)])
    """)
    project.sweep("reuse_workers = true\nparams.x = [1, 2]")
    project.run(workers=1)
    first, second = project.calls()
    assert first == second == [first[0], True, True, 0, 0]


def test_a_worker_with_a_pending_timer_is_not_reused(project):
    project.code("""
        def train(config):
            import threading
            timer = threading.Timer(1000, print)
            timer.daemon = True
            timer.start()
            note(os.getpid())
    """)
    project.sweep("reuse_workers = true\nparams.x = [1, 2]")
    project.run(workers=1)
    assert len(set(project.calls())) == 2


def test_a_name_that_no_variable_could_hold(project):
    project.code("def train(config): note([config['v'], os.environ['BESOM_TRIAL_NAME']])")
    project.sweep('trial_name = "{v}"\nparams.v = ["a\\u0000b"]')
    project.run()
    assert project.calls() == [["a\0b", "a_b"]]


@pytest.mark.parametrize("entry", ['A = "a\\u0000b"', '"A=B" = "c"'])
def test_a_variable_that_cannot_be_set_is_refused(project, entry):
    project.code("def train(config): pass")
    project.sweep(f"env = {{ {entry} }}")
    assert "env" in project.refusal()


@pytest.mark.parametrize(
    ("first_line", "words"),
    [
        (b"#!/bin/sh\r\n", "Windows line ends"),
        (b"#!/usr/bin/env sh\r\n", "Windows line ends"),
        (b"#!/no/such/shell\n", "/no/such/shell"),
        (b"\n", "names no interpreter"),
    ],
)
def test_a_script_that_cannot_start_is_told_why(project, first_line, words):
    script = project.root / "train.sh"
    script.write_bytes(first_line + b"true\n")
    script.chmod(0o755)
    project.sweep("", "command = './train.sh'")
    assert words in project.run(expect=1).text


def test_a_report_is_read_after_any_unfinished_line(project):
    project.code("""
        for step, words in enumerate(["print classifier: ", "echo ", "." * 5000], 1):
            print(words + "besom: " + json.dumps({"step": step, "loss": 1}))
        print('''    print('besom: {"step": 9, "loss": 1}')''')
    """)
    project.sweep("minimize = 'loss'", "command = 'python train.py'")
    project.run()
    assert [row["step"] for row in project.trials("--curves")] == [1, 2, 3]


def test_a_leading_wildcard_reads_long_lines_to_their_end(project):
    project.code("print('x ' * 200_000); print('x ' * 200_000, 'loss=0.5')")
    project.sweep("minimize = 'loss'\nmetrics.loss = '.*loss=(\\S+)'", "command = 'python train.py'")
    project.run()
    assert project.results().best.score == 0.5


def test_a_pattern_that_would_never_end_fails_its_trial_by_name(project):
    project.code("print('a' * 100 + '! loss=1'); wait_for('never')")
    project.sweep("minimize = 'loss'\nmetrics.loss = '^(?:a|aa)+ loss=(\\S+)'", "command = 'python train.py'")
    assert "metrics.loss took over" in project.run(expect=1).text
