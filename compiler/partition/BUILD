load("//bazel:kiln.bzl", "VECTORISE", "kiln_library")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "partition",
    srcs = [
        "dataflow.cc",
        "float_values.cc",
        "float_values.h",
        "half_effects.cc",
        "half_effects.h",
        "images.cc",
        "inlining.cc",
        "node_traits.cc",
        "partition.cc",
        "storage.cc",
        "storage.h",
    ],
    hdrs = [
        "dataflow.h",
        "images.h",
        "inlining.h",
        "node_traits.h",
        "partition.h",
    ],
    copts = VECTORISE,
    deps = [
        "//compiler/codegen",
        "//compiler/graph",
        "//compiler/passes:simplify",
        "//plan_format:plan",
        "//plan_format/support:half",
    ],
)
