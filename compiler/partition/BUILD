load("//bazel:kiln.bzl", "VECTORISE", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "partition",
    copts = VECTORISE,
    deps = ["//compiler/codegen", "//compiler/graph", "//compiler/passes"],
)

kiln_test(
    name = "partition_test",
    deps = [":partition"],
)
