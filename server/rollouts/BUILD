load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "rollouts",
    deps = [
        "//server/catalog",
        "//server/planning",
        "//server/storage",
        "//server/support",
        "@sys//:curl",
    ],
)

kiln_test(
    name = "rollouts_test",
    deps = [":rollouts"],
)
