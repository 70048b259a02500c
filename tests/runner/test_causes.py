"""What a failure is put down to, from the output of real programs, and the order of that output."""

import select
import subprocess
import sys

import pytest

from besom.runner import pipes
from besom.runner.causes import output_cause

NOISE = "import atexit; atexit.register(lambda: [print('wandb: summary', n) or print('bye') for n in range(80)])\n"
CHAIN = "try:\n    open('nowhere')\nexcept OSError as error:\n    raise RuntimeError('no data')"
MISSING = "FileNotFoundError: [Errno 2] No such file or directory: 'nowhere'"
DIVISION = "ZeroDivisionError: division by zero"
SURVIVED = "import traceback\ntry:\n    1 / 0\nexcept Exception:\n    traceback.print_exc()\n"


def cause_of(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode
    return output_cause(done.stdout)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (NOISE + "raise ValueError('bad lr\\nsee the manual')", "ValueError: bad lr"),
        (CHAIN + " from error", f"RuntimeError: no data (caused by {MISSING})"),
        (CHAIN, f"RuntimeError: no data (while handling {MISSING})"),
        (CHAIN + " from None", "RuntimeError: no data"),
        ("x = (", "SyntaxError: '(' was never closed"),
        ("print('50%|##', end=''); assert False", "AssertionError"),
        ("class A:\n    def __del__(self): 1 / 0\na = A()\n{}['lr']", "KeyError: 'lr'"),
        (SURVIVED + "{}['lr']", "KeyError: 'lr'"),
        (SURVIVED + "print('besom: {}'); raise SystemExit('diverged')", "diverged"),
        (SURVIVED + "print('error: no GPU'); print('bye'); raise SystemExit(1)", f"{DIVISION} (then error: no GPU)"),
        ("import subprocess, sys; subprocess.run([sys.executable, '-c', '[][0]'], check=True)", "IndexError: list"),
        ("import subprocess; subprocess.run(['false'], check=True)", "subprocess.CalledProcessError"),
        ("import argparse; argparse.ArgumentParser('p').parse_args(['-x'])", "p: error: unrecognized arguments: -x"),
        (NOISE + "raise ExceptionGroup('two', [KeyError(1), KeyError(2)])", "ExceptionGroup: two (2 sub-exceptions)"),
    ],
)
def test_the_cause_is_the_exception_and_not_the_last_line(code, cause):
    found, detail = cause_of(sys.executable, "-Su", "-c", code)
    assert found.startswith(cause)
    assert cause.partition(" (")[0] in detail


def test_a_kill_inside_a_script_is_put_down_to_memory():
    found, _ = cause_of("bash", "-c", "sh -c 'kill -9 $$'; echo cleaning up; exit 1")
    assert "Killed" in found
    assert "ran out of memory" in found


@pytest.mark.frameworks
def test_under_torchrun_the_cause_is_that_of_the_first_rank_to_fail(project, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    project.code("""
        import torch.distributed as dist

        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            os.kill(os.getpid(), 9) if sys.argv[1] == "kill" else {}["lr"]
        dist.barrier()
    """)
    project.sweep("params.how = ['raise', 'kill']", "command = 'torchrun --nproc-per-node 2 train.py {how}'")
    project.run(workers=1, expect=1)
    assert [trial.error for trial in project.results().trials] == [
        "exit code 1: KeyError: 'lr'",
        "exit code 1: rank 1 was killed by SIGKILL (by the system, if it ran out of memory)",
    ]


def test_failures_are_grouped_by_cause_with_a_count_and_an_example(project):
    project.code("""
        def train(config):
            x = config["x"]
            if x < 3:
                raise MemoryError(f"cannot allocate {['9 MiB', '1.5 GiB', '20 bytes'][x]} at {hex(x * 171)}")
            if x == 3:
                try:
                    open("nowhere")
                except OSError as error:
                    raise RuntimeError("no data") from error
            if x > 4:
                raise KeyError("abcde"[x - 5])
    """)
    project.sweep(f"params.x = {list(range(10))}")
    project.run(expect=1)
    text = project.besom("status", "sweep.toml").text
    first = project.results().trials[0]
    assert f"3 trials failed: {first.error} besom logs sweeps/sweep {first.id} # x0" in text
    assert f"1 trial failed: RuntimeError: no data (caused by {MISSING})" in text
    assert "2 more trials failed, of 2 other causes" in text


ALTERNATING = "for n in range(300): print(n, file=sys.stderr if n % 3 == 0 or n % 7 == 0 else sys.stdout)"


@pytest.mark.parametrize("target", ['function = "train.py:train"', 'command = "python train.py"'])
def test_a_log_keeps_the_order_of_both_streams(project, target):
    project.code(f"def train():\n    {ALTERNATING}\nif __name__ == '__main__':\n    train()")
    project.sweep("", target)
    project.run()
    log = project.besom("logs", "sweep.toml", project.results().trials[0].id).out
    assert log.splitlines()[1:] == list(map(str, range(300)))


@pytest.mark.parametrize("kind", [pipes.OutputPipes, pipes.OrderedPipes])
def test_each_stream_arrives_whole_in_a_flood(kind, monkeypatch):
    monkeypatch.setattr(pipes, "_BURST_SECONDS", 0.002)
    both = kind()
    code = "import os\nfor n in range(20_000): os.write(1 + n % 2, b'%d,' % n * (1 if n % 999 else 30_000))"
    with subprocess.Popen([sys.executable, "-Sc", code], stdout=both.writers[0], stderr=both.writers[1]) as process:
        both.started()
        got = {reader: bytearray() for reader in both.readers}
        while both.descriptors():
            if process.poll() is not None:
                both.exited()
            for reader, data in both.read(set(select.select(both.descriptors(), [], [], 0.05)[0])):
                got[reader] += data
    both.close()
    for first, data in enumerate(got.values()):
        assert data == b"".join(b"%d," % n * (1 if n % 999 else 30_000) for n in range(first, 20_000, 2))
