load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "catalog",
    deps = ["//compiler", "//compiler/tuning", "//server/storage", "//server/support", "@sys//:crypto"],
)
