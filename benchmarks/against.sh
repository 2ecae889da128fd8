#!/usr/bin/env bash
# Time this tree's library and that of another commit, and print what has moved:
#     benchmarks/against.sh COMMIT
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git archive "${1:?Name the commit to compare with.}" src | tar -x -C "$scratch"

measure() {
  PYTHONPATH="$1" .venv/bin/pytest benchmarks/micro --quiet --benchmark-quiet \
    --benchmark-max-time=0.5 --benchmark-json="$scratch/$2.json" >&2
}
# They take turns, so that a slow spell of the machine does not fall on one side.
for round in 1 2 3; do
  measure "$scratch/src" "base-$round" || true  # The base may lack something new.
  measure "$PWD/src" "head-$round"
done
.venv/bin/python -m benchmarks.changes \
  --base "$scratch"/base-*.json --head "$scratch"/head-*.json
