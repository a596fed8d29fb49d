load("//bazel:kiln.bzl", "kiln_binary", "kiln_library")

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

# Optimised, though CLI11 then builds slowly: the linker would give the whole program, and Abseil's
# libraries, this unit's copies of std::string's inline functions.
kiln_binary(
    name = "kiln-server",
    srcs = ["flags.cc", "flags.h", "main.cc"],
    visibility = ["//visibility:public"],
    deps = [":config", ":server", "//server/support", "//server/workers"],
)
