#!/usr/bin/env bash
# Tests the service with real processes, PostgreSQL and an S3 server, all on loopback, and
# that it opens what earlier releases stored (tests/stored).
#
#   check.sh [BAZEL_FLAG...] [TEST...]     A test is a module, class or method (default: all)
#   check.sh --benchmark load|revalidation|start [ARGUMENT...]
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

flags=()
while [[ ${1:-} == --* && $1 != --benchmark ]]; do
  flags+=("$1")
  shift
done
install_packages curl faketime jq openssl postgresql python3-numpy
use_conda_programs
build_programs "${flags[@]}" //tests/fleet:all //tests/service:service_test
export KILN_BUILT=$root/bazel-bin OCL_ICD_VENDORS=pocl.icd PYTHONDONTWRITEBYTECODE=1
export POCL_CACHE_DIR=$cache/pocl PYTHONPATH=$root/tests/fleet:$root/tests/stored

if [[ ${1:-} == --benchmark ]]; then
  install_packages nghttp2-client nginx-light python3-grpcio python3-protobuf sqlite3 wrk
  /usr/bin/python3 -m "$2_benchmark" "${@:3}"
else
  tests=("$@")
  (($#)) || mapfile -t tests < <(basename --suffix=.py "$root"/tests/{fleet,stored}/*_test.py)
  /usr/bin/python3 -m unittest "${tests[@]}" --verbose
fi
