#!/usr/bin/env bash
#SBATCH --job-name=polar-merge
#SBATCH --time=0:15:00
# Runs however the shards ended, and names any that are missing.
polar-async merge "$OUT"/shard-*/ --out "$OUT/merged"
