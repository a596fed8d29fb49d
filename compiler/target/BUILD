load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "target",
    deps = ["//plan_format/plan"],
)
