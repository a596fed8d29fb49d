load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "codegen",
    deps = ["//compiler/graph", "//compiler/target"],
)
