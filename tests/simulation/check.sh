#!/usr/bin/env bash
# Tests rollouts on a simulated fleet, and the dashboard in Chromium.
#
#   check.sh [TEST...]                 A test is a module, class or method (default: all)
#   check.sh --benchmark [FLAG...]     The same fleet at full size; --help lists the flags
#   check.sh --picture                 Draws docs/dashboard.png
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

install_packages chromium chromium-driver fonts-dejavu-core python3-selenium
build_programs //tests/simulation:simulate_fleet
export KILN_BUILT=$root/bazel-bin PYTHONDONTWRITEBYTECODE=1
export PYTHONPATH=$root/tests/simulation:$root/tests/fleet

case ${1:-} in
  --benchmark) /usr/bin/python3 -m fleet_benchmark "${@:2}" ;;
  --picture) /usr/bin/python3 -m dashboard_picture "$root/docs/dashboard.png" ;;
  "") /usr/bin/python3 -m unittest trial_test dashboard_test --verbose ;;
  *) /usr/bin/python3 -m unittest "$@" --verbose ;;
esac
