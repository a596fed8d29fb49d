load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "admin",
    deps = [
        "//client/cache",
        "//client/cli",
        "//client/cli/commands",
        "//client/cli/io",
        "//client/cli/report",
        "//client/fetch",
        "//client/net",
        "//compiler/tuning",
    ],
)
