"""A file as people really save it gives what a clean one gives."""

import codecs

import pytest

from support import Project

EXPECTED = [{"lr": lr, "tag": "café"} for lr in (1e-4, 0.01)]
TEXTS = {
    "sweep.toml": 'command = "true {args}"\n[params]\nlr = [1e-4, 0.01]\ntag = "café"\n',
    "sweep.yaml": "command: true {args}\nparams:\n  lr: [1e-4, 0.01]\n  tag: café\n",
    "sweep.json": '{"command": "true {args}",\n"params": {"lr": [1e-4, 0.01], "tag": "café"}}\n',
}
SAVINGS = {
    "plain": str.encode,
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", TEXTS)
def test_every_format_and_saving_reads_alike(project, name, saving):
    (project.root / name).write_bytes(SAVINGS[saving](TEXTS[name]))
    assert [trial["params"] for trial in project.plan(file=name)["preview"]] == EXPECTED


@pytest.mark.parametrize("name", TEXTS)
def test_an_old_code_page_is_named_and_not_guessed(project, name):
    (project.root / name).write_bytes(TEXTS[name].encode("cp1252"))
    assert "save the file as UTF-8" in project.refusal(file=name)


@pytest.mark.parametrize(
    ("name", "text"), [("a.toml", "a = 1\na = 2"), ("a.yaml", "a: 1\na: 2"), ("a.json", '{"a": 1, "a": 2}')]
)
def test_a_key_given_twice_is_refused(project, name, text):
    project.write(name, text)
    assert "keep one" in project.refusal("--command", "true", file=name)


def test_paths_are_relative_to_the_file_and_may_hold_anything(project):
    inner = Project(project.root / "résumé's 100% (v2) #?")
    inner.write("base.json", '{"offset": 10}')
    inner.write("helper.py", "def read(): return int(open('data.txt').read())")
    inner.write("data.txt", "100")
    inner.code("import helper\ndef train(config): return helper.read() + config['offset'] + config['a']")
    file = inner.sweep("base = 'base.json'\nminimize = 'loss'\nparams.a = [1, 2]")
    project.besom("run", file)
    assert [trial.score for trial in inner.results().trials] == [111, 112]
    assert (inner.folder / "results.db").is_file()
