load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "io",
    linkopts = ["-lstb"],
    deps = ["//plan_format/plan"],
)

kiln_test(
    name = "io_test",
    deps = [":io"],
)
