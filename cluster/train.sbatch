#!/usr/bin/env bash
# sbatch cluster/train.sbatch experiment=gpt2_124m
# Flags before the file's name override these. There must be one task for each GPU.
#SBATCH --job-name=lmlab
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job keeps its id, so it finds its run folder and goes on. One rank's exit must not kill another that is
# still saving, hence --wait and not --kill-on-bad-exit.
own=(trainer=ddp "run_dir=runs/slurm-$SLURM_JOB_ID")
[[ " $*" == *" resume="* ]] && own=()
srun --wait=120 lmlab train "${own[@]}" "$@"
status=$?

# Five minutes before the limit the tasks get SIGUSR1, save, and end with 128 plus its number.
if [ "$status" -eq $((128 + $(kill -l USR1))) ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
