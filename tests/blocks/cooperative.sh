#!/usr/bin/env bash
# Runs the tests of Vulkan's cooperative matrices, on a lavapipe from conda-forge that has them.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

lavapipe=$cache/lavapipe
if [[ ! -d $lavapipe/share/vulkan ]]; then
  command -v micromamba >/dev/null || fail "These tests need micromamba, to install Mesa 26."
  micromamba create --quiet --yes --prefix "$lavapipe" --channel conda-forge 'mesa-lavapipe>=26' >&2
fi
install_packages libvulkan1
run_bazel build --show_result=0 --noshow_progress //tests/blocks:blocks_test
VK_ICD_FILENAMES=$(echo "$lavapipe"/share/vulkan/icd.d/lvp_icd.*.json) \
  "$root/bazel-bin/tests/blocks/blocks_test" --gtest_filter='*cooperative*'
