load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "loading",
    deps = ["//client/cache", "//client/fetch"],
)
