"""Follows a page of the manual as a reader would. CONTRIBUTING.md gives the rules, under "The manual"."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing

from jsonschema import Draft7Validator

import besom
from besom.cli.commands import app
from besom.spec.files import read_table
from besom.spec.schema import schema_text
from besom.spec.settings import Settings
from examples.manual import DOCS, blocks
from support import REPOSITORY, wait_until

#: What a part of a sweep file takes for granted.
AROUND = {
    "function": "train.py:train",
    "minimize": "val_loss",
    "samples": 4,
    "params": {"lr": besom.loguniform(1e-5, 1e-1), "layers": besom.integer(1, 8), "model": {"width": [128, 256]}},
}
#: Programs whose lines are shown but not run: they start a viewer or a cluster, upload, or set a shell up.
OTHER_PROGRAMS = {"ray", "tensorboard", "mlflow", "wandb", "eval", "_BESOM_COMPLETE=fish_source"}


class Reader:
    """Works through one page's blocks, in a project that starts with the two files of the manual's first page."""

    def __init__(self, project, page):
        self.project = project
        self.blocks = blocks(page)
        self.printed = []  # by each script
        self.needs_download = any("from_pretrained(" in block.text for block in self.blocks)
        self.last_run_was_planned = False
        self.changed_besom = False

    def read(self):
        for block in blocks(DOCS / "index.md"):
            self.project.write(block.file, block.text)
        for block in self.blocks:
            self.follow(block)

    def follow(self, block):
        if block.file:
            self.save(block)
        elif block.language == "python":
            self.run_script(block.text)
        elif block.language in ("toml", "yaml"):
            self.plan_part(block)
        elif block.language == "sh":
            for line in block.text.replace("\\\n", " ").splitlines():
                self.run_line(line)
        elif block.language == "sql":
            self.query(block.text)
        else:
            assert block.language == "text", f"nothing runs a block in {block.language!r}"

    def save(self, block):
        if block.file.startswith("src/") and not self.changed_besom:
            shutil.copytree(REPOSITORY / "src", self.project.root / "src")
            self.changed_besom = True
        if block.language == "diff":
            self.apply_diff(block)
        else:
            self.project.write(block.file, block.text)
        if block.file.startswith("sweep.") and not self.changed_besom:
            check_schema(read_table(self.project.root / block.file))

    def apply_diff(self, block):
        lines = block.text.splitlines(keepends=True)[1:]
        old = "".join(line[1:] for line in lines if line[0] in " -")
        new = "".join(line[1:] for line in lines if line[0] in " +")
        assert (self.project.root / block.file).read_text().count(old) == 1, old
        self.project.edit(old, new, block.file)

    def run_script(self, text):
        script = self.project.write("script.py", text)
        self.printed.append(subprocess.check_output([sys.executable, script], text=True, env=self.environment()))

    def environment(self):
        if self.changed_besom:
            return os.environ | {"PYTHONPATH": str(self.project.root / "src")}
        return os.environ

    def plan_part(self, block):
        self.project.write("part/train.py", "def train(config): pass")
        table = read_table(self.project.write(f"part/sweep.{block.language}", block.text))
        if table.keys().isdisjoint(Settings.model_fields):
            table = {"params": table}
        if "function" not in table:
            table = AROUND | table
        place = "slurm" if "gpus" in table.get("resources", {}) else "local"  # this machine may have no GPU
        check_schema(table)
        file = self.project.write("part/sweep.json", json.dumps(table))
        assert self.project.plan("--on", place, file=file)["cells"] >= 1

    def query(self, sql):
        self.project.run("--samples", 1)
        with closing(sqlite3.connect(self.project.folder / "results.db")) as database:
            assert database.execute(sql).fetchall()

    def run_line(self, line):
        """Run besom's own commands. Of the others, what they name in this repository must exist."""
        words = shlex.split(line.partition(" > ")[0], comments=True)
        match words:
            case []:
                pass
            case ["besom", command, *arguments]:
                code = re.search(r"# exits with (\d+)", line)
                self.run_besom(command, arguments, expect=int(code[1]) if code else 0)
            case ["make", target, *_]:
                assert f"\n{target}:" in (REPOSITORY / "Makefile").read_text()
            case ["python", script, *rest] if (self.project.root / script).is_file() and "-m" in rest:
                subprocess.run([sys.executable, script, *rest], cwd=self.project.root, check=True)
            case ["python", script, *rest] if script.endswith(".py"):
                assert (REPOSITORY / script).is_file()
                source = "".join(file.read_text() for file in (REPOSITORY / script).parent.glob("*.py"))
                assert [flag for flag in rest if flag.startswith("--") and f'{flag[2:]}"' not in source] == []
            case ["pip", "install", *_]:
                project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
                named = {extra for group in re.findall(r"\.\[(.*?)\]", line) for extra in group.split(",")}
                assert named <= set(project["optional-dependencies"])
            case [program, *_]:
                assert program in OTHER_PROGRAMS, f"nothing runs or checks {line!r}"

    def run_besom(self, command, arguments, expect):
        if self.changed_besom:
            line = [sys.executable, "-m", "besom", command, *arguments]
            assert subprocess.run(line, env=self.environment()).returncode == expect
            return
        if command == "run":
            is_example = arguments[0].startswith("examples/")
            if is_example:
                shutil.copytree(REPOSITORY / "examples", "examples", dirs_exist_ok=True)
            self.last_run_was_planned = is_example or self.needs_download or "--on" in arguments
        if not self.last_run_was_planned:
            self.project.besom(command, *arguments, expect=expect)
            if "--detach" in arguments:  # a reader takes longer to type the next line than a trial takes to start
                wait_until(lambda: any(trial.attempts for trial in besom.load(arguments[0]).trials))
            return
        app.commands[command].make_context(command, list(arguments))  # parses the line, and runs nothing
        if command == "run":
            self.project.besom("plan", *(word for word in arguments if word != "--detach"))


def check_schema(table):
    assert list(Draft7Validator(json.loads(schema_text())).iter_errors(table)) == []
