load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "options",
    hdrs = ["options.h"],
    deps = ["//plan_format:plan"],
)
