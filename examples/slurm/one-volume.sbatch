#!/bin/bash
# Reconstructs one large volume on many GPUs:  sbatch one-volume.sbatch CONFIG [OPTION...]
# If the job is cancelled or runs out of time, submit it again, with any number of nodes: only the missing slices
# are computed. If the volume is already complete, the job ends at once.
#SBATCH --job-name=fdkrecon
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# srun does not inherit --cpus-per-task in every version of Slurm.
exec srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" fdkrecon --resume "$@"
