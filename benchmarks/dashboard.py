"""How soon the dashboard of a large sweep is usable, beside optuna-dashboard on the same trials.

    python benchmarks/dashboard.py [--trials 10000] [--rounds 3] [--keep DIR]

It needs Chromium on the PATH. Both servers are running and have been asked once before they are timed, and the pages
are loaded in turns, each in a fresh browser context. It exits with 1 if a bound is missed.
"""

import argparse
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from playwright.sync_api import sync_playwright

import besom

SWEEP = """
function = "train.py:train"
minimize = "loss"
search = "random"
reuse_workers = true
samples = {trials}
[params]
lr = {{ min = 1e-5, max = 1.0, dist = "loguniform" }}
dropout = {{ min = 0.0, max = 0.5 }}
momentum = {{ min = 0.5, max = 0.99 }}
layers = {{ min = 1, max = 12 }}
optimizer = {{ choice = ["adam", "sgd", "lion"] }}
"""
DISTRIBUTIONS = {
    "lr": optuna.distributions.FloatDistribution(1e-5, 1.0, log=True),
    "dropout": optuna.distributions.FloatDistribution(0.0, 0.5),
    "momentum": optuna.distributions.FloatDistribution(0.5, 0.99),
    "layers": optuna.distributions.IntDistribution(1, 12),
    "optimizer": optuna.distributions.CategoricalDistribution(["adam", "sgd", "lion"]),
}
TRAIN = """
import math, random, besom

def train(config):
    noise = random.Random(config["lr"])
    floor = (math.log10(config["lr"]) + 3) ** 2 / 9 + (config["dropout"] - 0.2) ** 2 + 1 / config["layers"]
    for step in range(1, 101):
        besom.report(step=step, loss=floor + 3 / step + noise.gauss(0, 0.01))
"""
# Neither page may reach beyond this machine.
FLAGS = ["--disable-gpu", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]
PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
PATIENCE_SECONDS = 600


def make_data(folder: Path, trials: int) -> None:
    """Run the sweep, and copy its trials and their curves into an Optuna journal."""
    (folder / "sweep.toml").write_text(SWEEP.format(trials=trials))
    (folder / "train.py").write_text(TRAIN)
    command = [sys.executable, "-m", "besom", "run", "sweep.toml", "--workers", "2"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    results = besom.load(folder / "sweep.toml")
    curves = results.to_pandas(curves=True).groupby("id")
    (folder / "optuna.log").unlink(missing_ok=True)
    study = optuna.create_study(storage=JournalStorage(JournalFileBackend(str(folder / "optuna.log"))))
    for trial in results.trials:
        curve = curves.get_group(trial.id)
        values = dict(zip(map(int, curve["step"]), curve["value"], strict=True))
        study.add_trial(
            optuna.trial.create_trial(
                params=trial.params, distributions=DISTRIBUTIONS, value=trial.score, intermediate_values=values
            )
        )


def start(stack: ExitStack, folder: Path, *command: str) -> subprocess.Popen:
    server = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    stack.enter_context(server)
    stack.callback(server.kill)
    return server


def serve_besom(stack: ExitStack, folder: Path) -> str:
    server = start(stack, folder, sys.executable, "-m", "besom", "report", "sweep.toml", "--serve")
    return re.search(r"http\S+", server.stdout.readline())[0]


def serve_optuna(stack: ExitStack, folder: Path) -> str:
    """Return the address of its list of trials, which has no plots, and is ready sooner than its pages that do."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = [sys.executable, "-c", "from optuna_dashboard._cli import main; main()"]
    server = start(stack, folder, *program, "optuna.log", "--host", "127.0.0.1", "--port", str(port), "--quiet")
    while server.poll() is None:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return f"http://localhost:{port}/dashboard/studies/0/trials"
        time.sleep(0.05)
    sys.exit("optuna-dashboard did not start")


def load(browser, address: str, wanted: list[str]):
    """Return a new tab, and the seconds until it has painted what the selectors name."""
    tab = browser.new_page(viewport={"width": 1400, "height": 1500})
    tab.set_default_timeout(PATIENCE_SECONDS * 1000)
    # optuna-dashboard repeats its first request every 10 seconds until that is answered, which would count against it.
    tab.add_init_script("window.setInterval = () => 0")
    began = time.perf_counter()
    tab.goto(address, wait_until="commit")
    tab.wait_for_function("wanted => wanted.every(each => document.querySelector(each))", arg=wanted)
    tab.evaluate(PAINTED)
    return tab, time.perf_counter() - began


def until_redrawn(tab, act) -> float:
    """Return the seconds from an action until the new selection is painted, with any curves that it had to fetch."""
    before = tab.get_by_label("Selection", exact=True).text_content()
    began = time.perf_counter()
    act()
    tab.wait_for_function(
        """before => document.querySelector(".count").textContent != before
            && document.querySelector("[data-name=curves]").ariaBusy == "false" """,
        arg=before,
    )
    tab.evaluate(PAINTED)
    return time.perf_counter() - began


def interact(tab) -> dict[str, float]:
    """Filter to about half of the trials; and then, from all, brush about half of an axis."""
    tab.wait_for_load_state()
    tab.get_by_label("Filter").focus()
    filtering = until_redrawn(tab, lambda: tab.keyboard.insert_text("lr < 0.01 and optimizer != 'sgd'"))
    until_redrawn(tab, lambda: tab.get_by_label("Filter").fill(""))
    title = tab.locator("[data-name=parallel] text", has_text="dropout").bounding_box()
    x = title["x"] + title["width"] / 2
    tab.mouse.move(x, title["y"] + 40)
    tab.mouse.down()
    brushing = until_redrawn(tab, lambda: tab.mouse.move(x, title["y"] + 170))
    tab.mouse.up()
    return {"filter": filtering, "brush": brushing}


def count_reachable(tab) -> int:
    """Scroll the table from its top to its end, and count the trials that come by."""
    return tab.locator(".trials .scroll").evaluate(
        """async box => {
            const seen = new Set();
            for (let top = 0; top < box.scrollHeight; top += 2 * box.clientHeight) {
                box.scrollTop = top;
                box.dispatchEvent(new Event("scroll"));
                await Promise.resolve();
                for (const row of box.querySelectorAll("[data-trial]")) seen.add(row.dataset.trial);
            }
            return seen.size;
        }"""
    )


def measure(folder: Path, trials: int, rounds: int) -> bool:
    ours = ["[data-trial]", "[data-name=parallel] canvas", "[data-name=curves] canvas", "[data-name=progress] canvas"]
    theirs = ["li .MuiChip-root"]
    seconds: dict[tuple[str, str], list[float]] = {}
    reached = {}
    with ExitStack() as stack:
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        pages = {"report.html": ((folder / "sweeps/sweep/report.html").as_uri(), ours)}
        for name, serve, wanted in [("--serve", serve_besom, ours), ("optuna-dashboard", serve_optuna, theirs)]:
            began = time.perf_counter()
            pages[name] = (serve(stack, folder), wanted)
            tab, _ = load(browser, *pages[name])
            seconds[name, "from the command"] = [time.perf_counter() - began]
            tab.close()
        for _ in range(rounds):
            for name, (address, wanted) in pages.items():
                tab, loading = load(browser, address, wanted)
                for what, taken in ({"load": loading} | (interact(tab) if wanted is ours else {})).items():
                    seconds.setdefault((name, what), []).append(taken)
                tab.close()
        for name in ("report.html", "--serve"):
            tab, _ = load(browser, *pages[name])
            reached[name] = count_reachable(tab)
            tab.close()

    is_met = all(count == trials for count in reached.values())
    print("| page | measure | seconds | ratio | to |\n| --- | --- | --- | --- | --- |")
    for (name, what), taken in seconds.items():
        is_interaction = what in ("filter", "brush")
        ratio = median(taken) / median(seconds[(name, "load") if is_interaction else ("optuna-dashboard", what)])
        is_met &= name == "optuna-dashboard" or ratio <= (0.25 if is_interaction else 0.5)
        basis = "its own load" if is_interaction else "optuna-dashboard"
        print(f"| {name} | {what} | {median(taken):.2f} | {ratio:.3f} | {basis} |")
    size = (folder / "sweeps/sweep/report.html").stat().st_size / 1e6
    print(f"\nThe table reaches {reached} of {trials} trials. report.html is {size:.1f} MB.")
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder that keeps the data for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        if (folder / "optuna.log").exists():
            subprocess.run([sys.executable, "-m", "besom", "report", "sweep.toml"], cwd=folder, check=True)
        else:
            make_data(folder, arguments.trials)
        sys.exit(0 if measure(folder, arguments.trials, arguments.rounds) else 1)


if __name__ == "__main__":
    main()
