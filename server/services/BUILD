load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "services",
    deps = [
        "//compiler/tuning",
        "//server/catalog",
        "//server/planning",
        "//server/rollouts",
        "//server/rpc",
        "//server/support",
        "//server/workers",
        "//server:config",
    ],
)
