load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_binary", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "config",
    hdrs = ["config.h"],
    deps = ["//server/rpc", "//server/storage", "//server/workers"],
)

kiln_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        ":config",
        "//server/dashboard",
        "//server/planning",
        "//server/rollouts",
        "//server/rpc",
        "//server/services",
        "//server/storage",
        "//server/support",
    ],
)

# CLI11 takes long to optimise, and runs once.
kiln_binary(
    name = "kiln-server",
    srcs = ["flags.cc", "flags.h", "main.cc"],
    copts = UNOPTIMISED,
    visibility = ["//visibility:public"],
    deps = [":config", ":server", "//server/support", "//server/workers"],
)
