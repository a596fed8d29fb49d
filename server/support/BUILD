load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "support",
    deps = ["@sys//:protobuf"],
)
