#!/usr/bin/env bash
# Runs `kiln`, and fails if it fell back to another plan, whose right outputs would hide a fault.
set -euo pipefail
report=$(kiln "$@" --json)
[[ $report == *'"plan_choice": "offered"'* ]]
