"""The variables of a launcher around besom itself, by which a trial would take itself for one of its ranks."""

from __future__ import annotations

import re
from collections.abc import Mapping

_OUTER_TRIAL = re.compile(r"BESOM_(ATTEMPT|RELAY|TRIAL_.*|WANDB_.*)|_BESOM_LISTENER")
_OUTER_WANDB_RUN = re.compile(r"WANDB_(RUN_ID|NAME|DIR|SWEEP_PARAM_PATH)")
_RANKS = re.compile(r"((LOCAL|GROUP|ROLE|NODE|CROSS)_)?(RANK|WORLD_SIZE)|ROLE_NAME|TORCHELASTIC_.*")
# Beside a rank these are the launcher's. Alone, they are the user's own settings.
_RENDEZVOUS = re.compile(
    r"MASTER_(ADDR|PORT)|PET_(MASTER_ADDR|MASTER_PORT|NODE_RANK|NNODES)|ACCELERATE_USE_(FSDP|DEEPSPEED|MEGATRON_LM)"
)
_TASK = re.compile(
    r"SLURM_(PROCID|LOCALID|NODEID|GTIDS|NTASKS|NPROCS|NTASKS_PER_NODE)"
    r"|(OMPI|MV2)_COMM_WORLD_.*|PMI_.*|PMIX_(RANK|NAMESPACE|SERVER_URI.*)|MPI_LOCAL(RANKID|NRANKS)"
)


def without_launchers(environment: Mapping[str, str], keeps_task: bool) -> dict[str, str]:
    """Return an environment without the variables of an outer launcher or trial.

    Args:
        environment: That of besom's own process.
        keeps_task: Whether to keep what srun and mpirun set, for a trial to which that task or allocation belongs.
    """
    patterns = [_OUTER_TRIAL, _RANKS]
    if any(map(_RANKS.fullmatch, environment)):
        patterns.append(_RENDEZVOUS)
    if "BESOM_WANDB_RUN_ID" in environment:
        patterns.append(_OUTER_WANDB_RUN)
    if not keeps_task:
        patterns.append(_TASK)
    return {name: value for name, value in environment.items() if not any(each.fullmatch(name) for each in patterns)}


def is_batch_script(environment: Mapping[str, str]) -> bool:
    """Return whether this is the script of a Slurm job, and not one of the tasks that srun starts."""
    in_step = "SLURM_STEP_ID" in environment or environment.get("SLURM_PROCID", "0") != "0"
    return "SLURM_JOB_ID" in environment and not in_step
