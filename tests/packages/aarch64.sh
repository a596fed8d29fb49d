#!/usr/bin/env bash
# Cross-builds the libraries for aarch64 into out/aarch64, and has the executor read a plan from this
# machine under qemu. It adds the arm64 architecture to dpkg.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

dpkg --print-foreign-architectures | grep -qx arm64 || as_root dpkg --add-architecture arm64
install_packages g++-aarch64-linux-gnu qemu-user \
  lib{absl,c-ares,flatbuffers,grpc++,gmock,gtest,protobuf,re2,sodium,sqlite3,ssl,zstd}-dev:arm64 zlib1g-dev:arm64
use_samples
build_programs --noshow_progress
out=$root/out/aarch64
mkdir -p "$out"
kiln compile "$samples/selfie_segmentation.tflite" --gpu mali-g610 --cache-dir "$out/cache" \
  -o "$out/selfie.kplan" >/dev/null

# Bazel takes the linker from the compiler's folder, which in /usr/bin is this machine's.
tools=$cache/aarch64-tools
mkdir -p "$tools"
ln -sf /usr/bin/aarch64-linux-gnu-gcc /usr/aarch64-linux-gnu/bin/{as,ld,ld.bfd,ld.gold} "$tools"

# Another compiler would throw away the ordinary build, so this one has folders of its own.
cross() {
  run_bazel --output_base="$cache/aarch64" "$1" --config=aarch64 \
    --repo_env=CC="$tools/aarch64-linux-gnu-gcc" "${@:2}"
}
cross build --symlink_prefix=/ --show_result=0 \
  //executor/api:libkiln_executor.so.1 //client/api:libkiln_client.so.1
built=$(cross info bazel-bin)
install --strip --strip-program=aarch64-linux-gnu-strip -t "$out" "$built"/{executor,client}/api/*.so.1
aarch64-linux-gnu-gcc -I"$root/executor/api/include" "$root/examples/describe_plan.c" \
  -Wl,--no-as-needed "$out"/*.so.1 -o "$out/describe_plan"
qemu-aarch64 -E LD_LIBRARY_PATH="$out" "$out/describe_plan" "$out/selfie.kplan"
