load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_binary", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "cli",
    exclude = ["*_main.cc"],
    deps = [
        "//client/cli/report",
        "//client/net",
        "//compiler/graph",
        "//compiler/import",
        "//plan_format/support:disk",
    ],
)

# Parsing a command line takes no time, and optimising CLI11 takes half a minute.
kiln_binary(
    name = "kiln",
    srcs = ["kiln_main.cc"],
    copts = UNOPTIMISED,
    deps = [":cli", "//client/cli/commands"],
)

kiln_binary(
    name = "kiln-admin",
    srcs = ["admin_main.cc"],
    copts = UNOPTIMISED,
    deps = [":cli", "//client/cli/admin"],
)
