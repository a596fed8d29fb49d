load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_binary", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "config",
    hdrs = ["config.h"],
    deps = [
        "//server/rpc",
        "//server/storage",
        "//server/workers",
    ],
)

kiln_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        ":config",
        "//plan_format/support:file_lock",
        "//server/services",
    ],
)

kiln_binary(
    name = "kiln-server",
    srcs = [
        "flags.cc",
        "flags.h",
        "main.cc",
    ],
    # CLI11 takes long to optimise, and runs once.
    copts = UNOPTIMISED,
    visibility = ["//visibility:public"],
    deps = [
        ":server",
        "//plan_format/support:byte_size",
        "//plan_format/support:secret_file",
    ],
)
