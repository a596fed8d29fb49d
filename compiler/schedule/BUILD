load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "schedule",
    deps = [
        "//compiler/codegen",
        "//compiler/kernels",
        "//compiler/partition",
        "//compiler/target",
        "//compiler:options",
        "//plan_format/protocol",
    ],
)
