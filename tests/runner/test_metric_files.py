"""Programs that only write logs."""

import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from besom.runner.metric_files.tensorboard import EventFileReader
from besom.runner.metric_files.text import TextFileReader

COMMAND = 'command = "python train.py {trial.dir} {x}"'
ARGUMENTS = "folder, x = pathlib.Path(sys.argv[1]), float(sys.argv[2])\n"


class Followed:
    def __init__(self, path, kind=TextFileReader):
        self.path = path
        self.warnings = []
        self.reader = kind(str(path), self.warnings.append)

    def after(self, text, mode="ab", is_complete=False):
        with open(self.path, mode) as file:
            file.write(text if isinstance(text, bytes) else text.encode())
        return [tuple(row) for row in self.reader.read(is_complete)]


@pytest.fixture
def log(tmp_path):
    return Followed(tmp_path / "log")


def curve(trial, name="loss"):
    return [(row["step"], row["value"]) for row in trial if row["metric"] == name]


def curves(project):
    by_trial = {}
    for row in project.trials("--curves"):
        by_trial.setdefault(row["id"], []).append(row)
    return list(by_trial.values())


ROWS = [(0, {"loss": 0.5, "note": "a,\nb"}), (1, {"acc": 1e-3})]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    text=st.sampled_from(
        [
            'epoch,loss,acc,note\n0,0.5,NA,"a,\nb"\n1,,1e-3,\n',
            '\ufeffstep; loss; acc; note\r\n0; 0.5; ; "a,\nb"\r\n\r\n1; ; 0.001;',
            '# a run\n# Step,loss,acc,note\n0,0.5,,"a,\nb"\n1,,1e-3,\n',
            '# a run\n{"step": "0", "loss": "0.5", "note": "a,\\nb"}\n{"step": 1, "acc": "1e-3"}\n',
            '\tstep\tloss\tnote\n0\t0\ttensor(0.5)\t"a,\nb"\nstep\tacc\n1\t.001\n',
            '{"step": 0, "loss": 0.5, "acc": null, "note": "a,\\nb"}\r\n\n{"step": 1, "acc": 1e-3}',
        ]
    ),
    cuts=st.lists(st.integers(0, 90), max_size=6),
)
def test_a_file_gives_the_same_rows_wherever_its_writes_end(tmp_path_factory, text, cuts):
    log = Followed(tmp_path_factory.mktemp("cuts") / "log")
    data = text.encode()
    cuts = [0, *sorted(cuts), len(data)]
    rows = [row for start, end in pairwise(cuts) for row in log.after(data[start:end])]
    assert rows + log.after("", is_complete=True) == ROWS
    assert log.warnings == []


def test_a_rewritten_header_repeats_no_row_even_if_it_is_seen_halfway(log):
    assert log.after("loss,step\n0.5,9\n0.4,19\n") == [(9, {"loss": 0.5}), (19, {"loss": 0.4})]
    assert log.after("acc,loss,step\n,0.5,9\n", "wb") == []
    assert log.after(",0.4,19\n0.7,,19\n") == [(19, {"acc": 0.7})]


def test_a_file_that_holds_only_the_latest_row_gives_each(log):
    assert log.after('{"loss": 0.5}\n') == [(None, {"loss": 0.5})]
    assert log.after('{"loss": 0.4}\n', "wb") == [(None, {"loss": 0.4})]


@pytest.mark.parametrize(
    ("text", "mode", "steps"),
    [
        ("3,0.3\n", "ab", [3]),
        ("step,loss\n1,0.5\n", "ab", [1]),
        ("step,loss\n1,0.5\n", "wb", [1]),
        ("acc,step,loss\n,1,0.5\n,2,0.4\n1,3,\n", "wb", [3]),
    ],
)
def test_an_earlier_attempts_rows_are_passed_over_unless_they_are_written_again(log, text, mode, steps):
    log.path.write_text("step,loss\n1,0.5\n2,0.4\n")
    log.reader.skip_existing()
    assert log.after("") == []
    assert [step for step, _ in log.after(text, mode)] == steps


def test_a_broken_line_costs_only_itself(log):
    assert log.after('{"step": 1, "lo\n[1]\n{"step": 2, "loss": 1}\n{"step": 3, "loss": 0.') == [(2, {"loss": 1})]
    assert len(log.warnings) == 2


def test_a_program_is_ranked_and_stopped_by_its_objectives_steps_alone(project):
    project.code(
        ARGUMENTS
        + """
(folder / "logs [1]").mkdir()
with open(folder / "logs [1]" / "metrics.jsonl", "w", buffering=1) as log:
    for epoch in range(1, 5):
        print(json.dumps({"step": 100 * epoch, "batch_loss": 1}), file=log)
        print(json.dumps({"step": epoch, "loss": x / epoch}), file=log)
        if x > 1:
            wait_for("never")
    print(json.dumps({"step": 401, "test": 7}), file=log)
"""
    )
    project.sweep(
        """
        minimize = "loss"
        metrics_from = "{trial.dir}"
        schedule = { method = "asha", min_step = 1, max_step = 4, eta = 4 }
        params.x = [1, 8]
        """,
        COMMAND,
    )
    assert "note" not in project.run(workers=1).text
    ends = [(trial.state, trial.step, trial.metrics["loss"]) for trial in project.results().trials]
    assert ends == [("done", 4, 0.25), ("stopped", 1, 8)]
    assert project.results().trials[0].metrics["test"] == 7
    assert [step for step, _ in curve(curves(project)[0], "batch_loss")] == [100, 200, 300, 400]


@pytest.mark.parametrize("reuse", ["true", "false"])
def test_a_functions_file_counts_although_it_is_never_closed(project, reuse):
    project.code("""
        def train(config):
            global log
            log = open(besom.trial().dir / "history.csv", "w")
            log.write(f"loss\\n9\\n{config['x']}")
    """)
    project.sweep(
        f"minimize = 'loss'\nmetrics_from = '{{trial.dir}}/*.csv'\nreuse_workers = {reuse}\nparams.x = [1, 2]"
    )
    project.run(workers=1)
    assert [curve(trial) for trial in curves(project)] == [[(1, 9), (2, 1)], [(1, 9), (2, 2)]]


def test_a_files_metrics_keep_their_steps_beside_an_objective_that_has_none(project):
    project.code("""
        def train(config):
            (besom.trial().dir / "log.csv").write_text("step,loss\\n10,2\\n20,1\\n")
            return 7
    """)
    project.sweep("minimize = 'value'\nmetrics_from = '{trial.dir}/log.csv'\nparams.x = [1]")
    project.run()
    (trial,) = curves(project)
    assert (curve(trial), curve(trial, "value")) == ([(10, 2), (20, 1)], [(None, 7)])


def test_a_retry_is_not_scored_on_the_failed_attempts_rows(project):
    project.code(
        ARGUMENTS
        + """
is_first = not (folder / "log.csv").exists()
with open(folder / "log.csv", "a") as log:
    log.write("epoch,loss\\n0,-5\\n1,-5\\n2,-" if is_first else "\\n0,2\\n1,3\\n")
sys.exit(is_first)
"""
    )
    keys = "minimize = 'loss'\nscore = 'best'\nretries = 1\nmetrics_from = '{trial.dir}/log.csv'\nparams.x = [1]"
    project.sweep(keys, COMMAND)
    project.run()
    assert curve(curves(project)[0]) == [(0, 2), (1, 3)]


TWO_FILES = """
for name, loss in [("train", 1), ("validation", 2)]:
    (folder / f"{name}.csv").write_text(f"loss,acc\\n{loss},0.{loss}\\n")
"""


@pytest.mark.parametrize(
    ("objective", "pattern", "message"),
    [
        ("loss", "*.csv", "as in 'validation.csv/loss'"),
        ("val_los", "train.csv", "the nearest metric that was is 'loss'. Correct `minimize`, or the name in your code"),
        ("val_los", "train.csv", "The others were 'acc'"),
        ("loss", "nothing.csv", "metrics_from matched no file"),
    ],
)
def test_an_objective_that_is_missing_or_logged_twice_fails_the_trial(project, objective, pattern, message):
    project.code(ARGUMENTS + TWO_FILES)
    project.sweep(f"minimize = '{objective}'\nmetrics_from = '{{trial.dir}}/{pattern}'\nparams.x = [1]", COMMAND)
    project.run(expect=1)
    (trial,) = project.results().trials
    assert message in trial.error + (trial.dir / "attempt-1.log").read_text()


def test_an_objective_may_name_its_file(project):
    project.code(ARGUMENTS + TWO_FILES)
    project.sweep("minimize = 'validation.csv/loss'\nmetrics_from = '{trial.dir}/*'\nparams.x = [1]", COMMAND)
    project.run()
    metrics = {"loss": 1, "acc": 0.1, "validation.csv/loss": 2, "validation.csv/acc": 0.2}
    assert project.results().trials[0].metrics == metrics


@pytest.mark.parametrize("pattern", ["runs/**/metrics.csv", "runs/{x}/metrics.csv"])
def test_a_pattern_that_trials_might_share_is_refused(project, pattern):
    project.sweep(f"metrics_from = '{pattern}'\nparams.x = [1]", "command = 'true'")
    assert "begin the pattern with {trial.dir}" in " ".join(project.refusal().split())


@pytest.mark.frameworks
def test_event_files_give_their_scalars_byte_by_byte(tmp_path):
    import numpy as np
    import tensorboardX
    from tensorboard.summary import Writer
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "torch") as writer:
        writer.add_scalar("val/loss", 0.3, 0)
        writer.add_histogram("weights", np.arange(9), 1)
        writer.add_text("note", "words", 1)
        writer.add_scalar("val/loss", -math.inf, 2**40, new_style=True)
        writer.add_scalar("précis", 0.1 + 0.2, -1, new_style=True, double_precision=True)
    with tensorboardX.SummaryWriter(str(tmp_path / "x")) as writer:
        writer.add_scalar("acc", 1e-7, 3)
    writer = Writer(str(tmp_path / "two"))
    writer.add_scalar("epoch_loss", 2.5, 4)
    writer.close()
    expected = {
        "torch": [(0, {"val/loss": 0.3}), (2**40, {"val/loss": -math.inf}), (-1, {"précis": 0.1 + 0.2})],
        "x": [(3, {"acc": 1e-7})],
        "two": [(4, {"epoch_loss": 2.5})],
    }
    for name, rows in expected.items():
        data = next((tmp_path / name).iterdir()).read_bytes()
        copy = Followed(tmp_path / f"{name}.copy", EventFileReader)
        assert [row for byte in data for row in copy.after(bytes([byte]))] == rows
        assert copy.after("", is_complete=True) == copy.warnings == []
        damaged = Followed(tmp_path / f"{name}.damaged", EventFileReader)
        assert damaged.after(data[:-6] + b"\x7f" + data[-5:]) == rows[:-1]
        assert "checksum" in damaged.warnings[0]


@pytest.mark.frameworks
def test_both_of_lightnings_loggers_give_the_same_curve(project):
    project.code("""
        import lightning, torch
        from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(1))

            def training_step(self, batch):
                self.log("train_loss", 1.0)
                return self.weight.sum()

            def validation_step(self, batch):
                self.log("loss", 1 / 2**self.current_epoch)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        def train(config):
            folder = besom.trial().dir
            logger = CSVLogger(folder, flush_logs_every_n_steps=1) if config["csv"] else TensorBoardLogger(folder)
            data = torch.utils.data.DataLoader(torch.ones(2, 1))
            trainer = lightning.Trainer(max_epochs=3, logger=logger, log_every_n_steps=1, enable_checkpointing=False)
            trainer.fit(Model(), data, data)
    """)
    project.sweep("minimize = 'loss'\nmetrics_from = '{trial.dir}/lightning_logs'\nparams.csv = [true, false]")
    project.run()
    for trial in curves(project):
        assert curve(trial) == [(1, 1), (3, 0.5), (5, 0.25)]
        assert curve(trial, "train_loss") == [(step, 1) for step in range(6)]
