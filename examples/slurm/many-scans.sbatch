#!/bin/bash
# Many scans, each on one GPU:  sbatch many-scans.sbatch LIST_OR_CONFIG... [OPTION...]
# Each task of the array takes its share. Submit it again to do only what is not finished.
#SBATCH --job-name=fdkrecon-batch
#SBATCH --array=0-3
#SBATCH --ntasks=1
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec fdkrecon batch --resume "$@"
