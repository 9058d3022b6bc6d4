#!/usr/bin/env bash
# Submits a sweep as a job array, and its merge as a dependent job. Arguments go to sbatch for the array:
#   MODEL=org/model SHARDS=8 configs/slurm/submit.sh --partition=gpu --gres=gpu:1
# Submitting again resumes.
set -euo pipefail
here=$(dirname "$0")

export MODEL=${MODEL:?Set MODEL to the model to serve}
export SHARDS=${SHARDS:-4}
export OUT=${OUT:-runs/slurm}
export CONFIG=${CONFIG:-$here/../paper.toml}  # Names the attacker and its address.
export SERVE=${SERVE:-vllm serve}             # Is given the model, --host and --port.

# Compute nodes often have no network. Skip this if CONFIG names its own dataset and prompts.
[ -n "${SKIP_DOWNLOAD:-}" ] || polar-async download

# The merge needs no GPU, but is charged and placed as the array is.
shared=()
previous=
for argument in "$@"; do
  case $previous in --account | -A | --partition | -p | --qos | -q | --reservation) shared+=("$previous" "$argument") ;; esac
  case $argument in --account=* | -A?* | --partition=* | -p?* | --qos=* | -q?* | --reservation=*) shared+=("$argument") ;; esac
  previous=$argument
done

mkdir -p "$OUT"
array=$(sbatch --parsable --array="1-$SHARDS" --output="$OUT/shard-%a.out" "$@" "$here/shard.sbatch")
sbatch --dependency="afterany:${array%%;*}" --output="$OUT/merge.out" ${shared[@]+"${shared[@]}"} "$here/merge.sbatch"
