load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "report",
    deps = ["//plan_format/plan"],
)

kiln_test(
    name = "report_test",
    deps = [":report"],
)
