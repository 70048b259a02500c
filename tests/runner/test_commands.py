"""Command targets: values arrive whole, and metrics come back from the output."""

import json

import pytest

from besom.binding.commands import Command

VALUES = """
[params]
off = false
on = true
nothing = { expr = "None" }
sizes = { value = [1, 2] }
lr = 1e-4
model.depth = 3
text = "it's $HOME; `a` \\"b\\" {lr}, é"
"""
TEXT = 'it\'s $HOME; `a` "b" {lr}, é'
EXPECTED = {"off": False, "on": True, "nothing": None, "sizes": [1, 2], "lr": 1e-4, "model": {"depth": 3}, "text": TEXT}


def received(project):
    project.run()
    (call,) = project.calls()
    return json.dumps(call, sort_keys=True)  # which tells false from 0


def test_values_reach_argparse(project):
    project.code("""
        import argparse
        parser = argparse.ArgumentParser()
        for name in ("off", "on"):
            parser.add_argument(f"--{name}", action="store_true")
        for name, kind in dict(nothing=json.loads, sizes=json.loads, lr=float, text=str).items():
            parser.add_argument(f"--{name}", type=kind, required=True)
        parser.add_argument("--model.depth", dest="model", type=lambda text: {"depth": int(text)})
        note(vars(parser.parse_args()))
    """)
    project.sweep(VALUES, "command = 'python train.py {flags}'")
    assert received(project) == json.dumps(EXPECTED, sort_keys=True)


def test_values_reach_hydra(project):
    project.write("config.yaml", "{'off': 1, 'on': 1, nothing: 1, sizes: [], lr: 1, model: {depth: 1}, text: a}")
    project.code("""
        import hydra, omegaconf
        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(config):
            note(omegaconf.OmegaConf.to_container(config))
        main()
    """)
    project.sweep(VALUES, "command = 'python train.py {overrides} hydra.run.dir={trial.dir}'")
    assert received(project) == json.dumps(EXPECTED, sort_keys=True)


@pytest.mark.parametrize(("suffix", "reader"), [("json", "json.load"), ("yaml", "yaml.safe_load")])
def test_values_reach_a_config_file_in_the_format_of_base(project, suffix, reader):
    project.write(f"base.{suffix}", '{"model": {"width": 8}, "tiny": 1e-5, "country": "no"}')
    project.code(f"import yaml; assert sys.argv[1].endswith('.{suffix}'); note({reader}(open(sys.argv[1])))")
    project.sweep(f"base = 'base.{suffix}'\n{VALUES}", "command = 'python train.py {config}'")
    expected = EXPECTED | {"model": {"width": 8, "depth": 3}, "tiny": 1e-5, "country": "no"}
    assert received(project) == json.dumps(expected, sort_keys=True)


def test_a_shell_script_reports_by_printing(project):
    script = """
        printf %s "$2" > "$BESOM_TRIAL_DIR/text"
        set -x
        for step in 1 2; do printf 'working...'; echo "besom: {\\"step\\": $step, \\"loss\\": .$1$step}"; done
        echo 'besom: {broken'
    """
    project.write("train.sh", script)
    project.sweep("minimize = 'loss'\n" + VALUES, "command = 'sh train.sh {model.depth} {text}'")
    project.run()
    (trial,) = project.results().trials
    assert (trial.step, trial.score, (trial.dir / "text").read_text()) == (2, 0.32, TEXT)
    assert len(project.trials("--curves")) == 2
    assert "it is not JSON" in (trial.dir / "attempt-1.log").read_text()


def test_a_python_command_may_call_report(project):
    project.code("besom.report(step=4, loss=besom.trial().params['a'])")
    project.sweep("minimize = 'loss'\nparams.a = 7", "command = ['python', 'train.py']")
    project.run()
    assert [(trial.step, trial.score) for trial in project.results().trials] == [(4, 7)]


def test_patterns_read_coloured_and_redrawn_lines_of_either_stream(project):
    project.code(r"""
        print("\x1b[32mloss=0.9,\x1b[0m acc=10%\rloss=5e-1, acc=20%", file=sys.stderr)
        sys.stderr.buffer.write(b"\xff" + b"x" * 3_000_000 + b"\nloss=tensor(0.25).")
    """)
    project.sweep(r"metrics = { loss = 'loss=(\S+)', acc = 'acc=(\S+)' }", "command = 'python train.py'")
    project.run()
    curves = [(row["metric"], row["step"], row["value"]) for row in project.trials("--curves")]
    assert curves == [("loss", 1, 0.9), ("loss", 2, 0.5), ("loss", 3, 0.25), ("acc", 1, 10), ("acc", 2, 20)]


def test_a_failing_command_is_shown_with_its_last_words(project):
    project.sweep("", """command = "sh -c 'echo no data; exit 3'" """)
    assert "exit code 3: no data" in project.run(expect=1).text


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("x {args}", ["x", "--lr=0.001", "--on=true", "--a.b=[1,2]"]),
        ("x --lr={lr:.0e} 'two {on}'", ["x", "--lr=1e-03", "two true"]),
        ("x {{lr}} ${lr} {} '{\"k\": 1}'", ["x", "{lr}", "${lr}", "{}", '{"k": 1}']),
        ("x --absent {absent} --also={absent} {trial.seed}", ["x", "5"]),
    ],
)
def test_substitution(command, expected):
    assert Command(command).render({"lr": 0.001, "on": True, "a": {"b": [1, 2]}}, {"trial.seed": 5}, {}) == expected
