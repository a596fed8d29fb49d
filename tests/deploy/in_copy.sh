#!/usr/bin/env bash
# For check.sh, as root in new namespaces. All that is written goes to memory, and ends with them.
#
#   in_copy.sh EMPTY_FOLDER DEB WEED MODEL [TEST...]
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
mount -t tmpfs none "$1"
cd "$1"
mkdir changes work root
mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work none root
mount -t proc none root/proc
mount --rbind /dev root/dev
for folder in root/{dev/shm,run,tmp}; do mount -t tmpfs none "$folder"; done
ip link set lo up

given=root/run/given
install -D "$2" "$given/kiln.deb"
install "$3" root/usr/local/bin/weed
install "$4" "$given/model.tflite"
cp "$checkout"/{deploy/service/*,tests/deploy/*.py,tests/fleet/processes.py} "$given"
inside() {
  chroot root env --ignore-environment --chdir=/run/given PATH=/usr/sbin:/usr/bin:/usr/local/bin "$@"
}
inside dpkg --install kiln.deb >/dev/null
inside python3 deploy_test.py --verbose "${@:5}"
