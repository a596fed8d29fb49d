#!/usr/bin/env bash
# Installs the .deb in a throwaway copy of this machine, which has no network, and runs there what
# deploy/service describes.
#
#   check.sh DEB [TEST...]
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

install_packages curl iproute2 openssl postgresql python3-yaml systemd
use_conda_programs
use_samples
copy=$(mktemp -d)
trap 'rmdir "$copy"' EXIT
as_root unshare --mount --net --ipc --pid --fork --kill-child "$root/tests/deploy/in_copy.sh" \
  "$copy" "$(realpath "$1")" "$(command -v weed)" "$samples/face_detection_short_range.tflite" "${@:2}"
