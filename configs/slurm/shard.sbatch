#!/usr/bin/env bash
#SBATCH --job-name=polar-shard
#SBATCH --nodes=1
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
# One server and one shard. A requeued job finds its folder and goes on from the last logged reply.
set -uo pipefail
export HF_HUB_OFFLINE=1
port=$((20000 + SLURM_JOB_ID % 10000))  # Shards can share a node.
task=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID  # One task's SLURM_JOB_ID names the whole array.
folder=$OUT/shard-$SLURM_ARRAY_TASK_ID
# Slurm has ended the earlier attempt. Without file locks, its lock file would shut out one on another node.
if [ "${SLURM_RESTART_COUNT:-0}" -gt 0 ]; then rm -f "$folder"/.lock*; fi

$SERVE "$MODEL" --host 127.0.0.1 --port "$port" &
server=$!
polar-async run --config "$CONFIG" --model-a "$MODEL" --base-url "http://127.0.0.1:$port/v1" \
  --wait-for-endpoint 1800 --shard "$SLURM_ARRAY_TASK_ID/$SHARDS" --out "$folder" &
sweep=$!

trap 'scontrol requeue "$task"; exit' USR1  # The time limit is near.
trap 'exit 143' TERM                                # Pre-empted: Slurm requeues the job itself.
trap 'kill "$server" "$sweep" 2>/dev/null' EXIT

wait -n  # For the sweep, or for a server that dies under it.
if kill "$sweep" 2>/dev/null; then status=3; else wait "$sweep"; status=$?; fi

if [ "$status" -eq 3 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt 3 ]; then
  scontrol requeue "$task"
fi
exit "$status"
