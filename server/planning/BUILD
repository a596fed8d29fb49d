load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "planning",
    deps = [
        "//compiler/tuning",
        "//server/catalog",
        "//server/storage",
        "//server/support",
        "//server/workers",
    ],
)
