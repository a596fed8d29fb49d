load("//bazel:kiln.bzl", "kiln_binary", "kiln_library")

package(default_visibility = ["//:client_users"])

# Parsing a command line takes no time, and optimising CLI11 takes half a minute.
_MAIN_COPTS = [
    "-O0",
    "-U_FORTIFY_SOURCE",
]

kiln_library(
    name = "program",
    hdrs = ["program.h"],
)

kiln_library(
    name = "model_file",
    srcs = ["model_file.cc"],
    hdrs = ["model_file.h"],
    deps = [
        "//compiler/import",
        "//plan_format:plan_file",
        "//plan_format/support:files",
    ],
)

kiln_binary(
    name = "kiln",
    srcs = ["kiln_main.cc"],
    copts = _MAIN_COPTS,
    deps = [
        ":program",
        "//client/cli/commands",
        "//client/cli/commands:job",
    ],
)

kiln_binary(
    name = "kiln-admin",
    srcs = [
        "admin_commands.cc",
        "admin_commands.h",
        "admin_main.cc",
    ],
    copts = _MAIN_COPTS,
    deps = [
        ":model_file",
        ":program",
        "//client:admin_client",
        "//client/cli/report",
        "//plan_format/support:files",
    ],
)
