load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "storage",
    deps = [
        "//plan_format/protocol",
        "//plan_format/protocol:address",
        "//plan_format/support:disk",
        "//server/support",
        "@sys//:curl",
        "@sys//:postgres",
        "@sys//:sqlite",
    ],
)
