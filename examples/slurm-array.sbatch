#!/usr/bin/env bash
#SBATCH --job-name=kernelsos
#SBATCH --array=1-8
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
#
# Eight workers for one job. The nodes need only reach the service; nothing connects to them.
#
#   export KERNELSOS_URL=https://... KERNELSOS_API_KEY=...
#   sbatch slurm-array.sbatch "$(kernelsos submit damper/job.toml)"
#
# A minute before the time limit, each worker terminates its run and releases the point.
# If the job is not finished by then, submit the array again.

exec kernelsos worker --job "$1" -- python3 damper/simulate.py '{stiffness}' '{damping}'
