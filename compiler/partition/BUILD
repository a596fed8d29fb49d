load("//bazel:kiln.bzl", "VECTORISE", "kiln_library")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "partition",
    srcs = [
        "dataflow.cc",
        "inlining.cc",
        "node_traits.cc",
        "partition.cc",
        "storage.cc",
        "storage.h",
    ],
    hdrs = [
        "dataflow.h",
        "inlining.h",
        "node_traits.h",
        "partition.h",
    ],
    copts = VECTORISE,
    deps = [
        "//compiler/codegen",
        "//compiler/graph",
        "//plan_format:plan",
        "//plan_format/support:half",
    ],
)
