#!/bin/bash

# Parameters
#SBATCH --array=0-1
#SBATCH --begin=now+1hour
#SBATCH --cpus-per-task=1
#SBATCH --job-name=besom-grid
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --open-mode=append
#SBATCH --output=/tmp/besom-queued-00000000/sweeps/grid/slurm/20261226-123443-e4e1a2/000/0/%A_%a.log
#SBATCH --requeue
#SBATCH --signal=USR2@90

# setup
trap '' USR2
trap : TERM

# command
export SUBMITIT_EXECUTOR=slurm
srun --export=ALL --kill-on-bad-exit=1 --cpus-per-task=1 bash -c 'trap "" USR2; exec python -P -m besom.executors.slurm.agent /tmp/besom-queued-00000000/sweeps/grid/slurm/20261226-123443-e4e1a2/000/0'
