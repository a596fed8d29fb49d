#!/usr/bin/env bash
# Builds an example in a new Bazel project that depends on this repository's last commit by its git
# URL, and has it read a plan.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

install_packages git
use_samples
build_programs --noshow_progress
project=$(mktemp -d)
trap 'cd "$project" && bazel clean --expunge; rm -rf "$project"' EXIT
cd "$project"
cp "$root/examples/describe_plan.c" .
# The stubs only keep Bazel from downloading rules that nothing here uses.
cp -r "$root/bazel/stubs" .
{
  sed -n 's|"bazel/stubs|"stubs|p' "$root/WORKSPACE"
  cat <<END
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(name = "kiln", remote = "file://$root", commit = "$(git -C "$root" rev-parse HEAD)")
load("@kiln//bazel:dependencies.bzl", "kiln_dependencies")
kiln_dependencies()
END
} >WORKSPACE
echo 'cc_binary(name = "app", srcs = ["describe_plan.c"], deps = ["@kiln//client/api"])' >BUILD
kiln compile "$samples/selfie_segmentation.tflite" --gpu minimum --cache-dir cache -o a.kplan >/dev/null
bazel run --disk_cache="$cache/bazel" //:app -- "$project/a.kplan"
