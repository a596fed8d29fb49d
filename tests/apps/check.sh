#!/usr/bin/env bash
# Tests what an Android app gets, as far as that goes without Android: libkiln.so for aarch64 under
# qemu, the AAR's contents, and the Java API on this machine's JVM.
#
#   check.sh [TEST...]     A test is a module, class or method (default: all)
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"
# shellcheck source=tools/arm64.sh
source "$root/tools/arm64.sh"

install_packages curl nginx-light openssl
use_samples
use_venv reference
build_programs --noshow_progress //tests/fleet:write_model \
  //executor/api:libkiln_executor.so.1 //client/api:libkiln_client.so.1
build_app_library
export KILN_BUILT=$root/bazel-bin KILN_APP=$app KILN_SAMPLES=$samples PYTHONDONTWRITEBYTECODE=1
export OCL_ICD_VENDORS=pocl.icd POCL_CACHE_DIR=$cache/pocl MESA_SHADER_CACHE_DIR=$cache/mesa
export PYTHONPATH=$root/tests/fleet:$root/tests/apps:$root/tools
tests=("$@")
(($#)) || mapfile -t tests < <(basename --suffix=.py "$root"/tests/apps/*_test.py)
"$venv/bin/python" -m unittest "${tests[@]}" --verbose
