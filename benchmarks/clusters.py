"""Short trials on a cluster: besom beside submitit on Slurm, or beside Ray Tune on Ray, as whole commands in one run.

    python benchmarks/clusters.py slurm [--trials 100] [--workers 4]
    tests/tools/loopback-only python benchmarks/clusters.py ray [--trials 40] [--workers 2]

Slurm is the cluster that sbatch finds; run this in a folder that its nodes share. Ray starts here, with as many CPUs
as workers. Exits with 1 if besom is less than 3 times as fast as submitit, or 5 times as fast as Ray Tune.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from whole_commands import timed

import besom

SWEEP = """
function = "noop.py:noop"
minimize = "loss"
reuse_workers = {reuse}
ray.address = "{address}"
params.x = {values}
"""
SUBMITIT = """
import submitit
executor = submitit.AutoExecutor("logs", cluster="slurm")
executor.update_parameters(slurm_array_parallelism={workers}, timeout_min=10)
values = {values}
for start in range(0, len(values), {array}):  # it does not split arrays by itself
    jobs = executor.map_array(float, values[start : start + {array}])
    assert [job.result() for job in jobs] == values[start : start + {array}]
"""
TUNE = """
import os, ray
from ray import tune
ray.init(address="{address}")
tuner = tune.Tuner(
    lambda config: {{"loss": config["x"]}},
    param_space={{"x": tune.grid_search({values})}},
    run_config=tune.RunConfig(storage_path=os.getcwd()),
)
assert tuner.fit().num_terminated == len({values})
"""


def besom_seconds(on: str, values: list[int], workers: int, address: str = "") -> float:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        Path(folder, "noop.py").write_text("def noop(config):\n    return config['x']\n")
        reuse = str(on == "slurm").lower()
        Path(folder, "sweep.toml").write_text(SWEEP.format(reuse=reuse, address=address, values=values))
        seconds = timed(["-m", "besom", "run", "sweep.toml", "--on", on, "--workers", str(workers)], folder)
        if [trial.score for trial in besom.load(Path(folder, "sweep.toml")).trials] != values:
            sys.exit("besom's results are wrong")
    return seconds


def script_seconds(script: str, **fields: object) -> float:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        return timed(["-c", script.format(**fields)], folder)


def on_slurm(values: list[int], workers: int) -> dict[str, float]:
    from besom.executors.slurm.commands import Cluster

    return {
        "submitit, map_array": script_seconds(
            SUBMITIT, values=values, workers=workers, array=Cluster().largest_array()
        ),
        "besom, reuse_workers": besom_seconds("slurm", values, workers),
    }


def on_ray(values: list[int], workers: int) -> dict[str, float]:
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": workers, "include_dashboard": False})
    try:
        return {
            "Ray Tune": script_seconds(TUNE, values=values, address=cluster.address),
            "besom, isolated": besom_seconds("ray", values, workers, cluster.address),
        }
    finally:
        cluster.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cluster", choices=["slurm", "ray"])
    parser.add_argument("--trials", type=int)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    measure, trials, workers, required = (on_slurm, 100, 4, 3) if options.cluster == "slurm" else (on_ray, 40, 2, 5)
    values = list(range(options.trials or trials))
    seconds = measure(values, options.workers or workers)
    peers, ours = seconds.values()
    print(f"{'':22}{'seconds':>10}{'trials/s':>10}{'× peer':>10}")
    for name, taken in seconds.items():
        print(f"{name:22}{taken:10.1f}{len(values) / taken:10.2f}{peers / taken:10.1f}")
    sys.exit(peers < required * ours)


if __name__ == "__main__":
    main()
