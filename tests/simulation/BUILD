load("//bazel:kiln.bzl", "kiln_binary")

kiln_binary(
    name = "simulate_fleet",
    testonly = True,
    srcs = glob(["*.cc", "*.h"]),
    deps = ["//client/net", "//compiler/import/tflite:model_writer"],
)
