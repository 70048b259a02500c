#!/bin/bash

# Parameters
#SBATCH --begin=now+1hour
#SBATCH --cpus-per-task=1
#SBATCH --job-name=besom-wandb-controller
#SBATCH --mem=2G
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --open-mode=append
#SBATCH --output=/tmp/besom-queued-00000000/sweeps/wandb/slurm/20261226-123446-1e6694/000/controller/%j.log
#SBATCH --requeue
#SBATCH --signal=USR2@90

# setup
trap '' USR2
trap : TERM

# command
export SUBMITIT_EXECUTOR=slurm
srun --export=ALL --kill-on-bad-exit=1 --cpus-per-task=1 bash -c 'trap "" USR2; exec python -P -m besom.api.slurm_detaching /tmp/besom-queued-00000000/sweeps/wandb/slurm/20261226-123446-1e6694/000/controller'
