#!/usr/bin/env bash
# Runs the Vulkan cases of each test program under the validation layers, with their checks of
# synchronisation on, and fails if the layers report anything.
set -euo pipefail

export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LOADER_DEBUG=layer
sync=VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION
export VK_LAYER_ENABLES=VK_${sync}_EXT:VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT
log=$(mktemp)
trap 'rm "$log"' EXIT
for program; do
  "$program" --gtest_filter='*/vk*:*Vulkan*' >"$log" 2>&1 || { cat "$log" && exit 1; }
  grep -q "Insert.* device layer \"$VK_INSTANCE_LAYERS" "$log" || { echo "The layers did not run." && exit 1; }
  if grep -E -B1 'Validation (Error|Warning|Performance)' "$log"; then exit 1; fi
done
