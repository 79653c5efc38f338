#!/bin/bash
# Reconstructs many scans, each on one GPU:  sbatch many-scans.sbatch LIST_OR_CONFIG... [OPTION...]
# The tasks of the job array divide the scans among them. If you submit it again, finished scans are skipped.
#SBATCH --job-name=fdkrecon-batch
#SBATCH --array=0-3
#SBATCH --ntasks=1
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec fdkrecon batch --resume "$@"
