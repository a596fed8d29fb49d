load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "kernels",
    deps = ["//compiler/codegen", "//compiler/partition", "//compiler/target"],
)

kiln_test(
    name = "kernels_test",
    deps = [":kernels"],
)
