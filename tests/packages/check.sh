#!/usr/bin/env bash
# Makes the packages and uses them as an app team would: outside the checkout, with CMake, pkg-config
# and a new Python environment. Then it deploys the server from them.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

install_packages cmake make
use_samples
work=$(mktemp -d)
"$root/dev" package "$work/packages"
dpkg-deb --extract "$work"/packages/*.deb "$work/root"
PATH=$work/root/usr/bin:$PATH
start_server
mv "$work"/* "$scratch" && rmdir "$work"
cd "$scratch"
PATH=$scratch/root/usr/bin:$PATH

cp -r "$root/examples" .
cmake -S examples -B build -DCMAKE_PREFIX_PATH="$scratch/root/usr" >/dev/null
cmake --build build >/dev/null
/usr/bin/python3 -m venv env
env/bin/pip install --quiet packages/*.whl -r "$root/tools/requirements/demo.txt"

export XDG_CACHE_HOME=$scratch/cache OCL_ICD_VENDORS=pocl.icd
export POCL_CACHE_DIR=$cache/pocl MESA_SHADER_CACHE_DIR=$cache/mesa
KILN_SERVER=$server KILN_SAMPLES=$samples env/bin/python "$root/tests/packages/packages_test.py" -v
"$root/tests/deploy/check.sh" packages/*.deb
