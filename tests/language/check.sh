#!/usr/bin/env bash
# Compares a small Llama of 4-bit weights with ONNX Runtime, token by token, on each back end and
# with each type of cache.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

install_packages libvulkan1
use_venv reference
use_python_package
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch PYTHONPATH=$PYTHONPATH:$root/tools PYTHONDONTWRITEBYTECODE=1
export OCL_ICD_VENDORS=pocl.icd POCL_CACHE_DIR=$cache/pocl MESA_SHADER_CACHE_DIR=$cache/mesa

compare() {
  "$venv/bin/python" "$root/tests/language/compare.py" "$scratch/tiny/model.onnx" \
    --references "$scratch/references" "$@"
}

"$venv/bin/python" -m benchmark.language tiny --models "$scratch" --write-only
compare --backend cl --cache f32
compare --backend gl --cache int8
compare --backend vk --cache f16 --precision f16
