load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:executor_users"])

kiln_library(
    name = "gl",
    deps = ["//executor/runtime"],
)

kiln_test(
    name = "gl_test",
    deps = [":gl"],
)
