load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:executor_users"])

kiln_library(
    name = "runtime",
    linkopts = ["-ldl", "-pthread"],
    deps = ["//plan_format/plan", "//plan_format/support:disk"],
)
