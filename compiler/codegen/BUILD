load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "codegen",
    deps = ["//compiler/graph", "//compiler/target"],
)

kiln_test(
    name = "codegen_test",
    deps = [":codegen"],
)
