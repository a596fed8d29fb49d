load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:executor_users"])

kiln_library(
    name = "vk",
    deps = ["//executor/runtime"],
)
