load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_binary", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "program",
    hdrs = [
        "options.h",
        "program.h",
    ],
    deps = [
        ":server_flags",
        "//client/cli/report",
        "//plan_format:inference_options",
    ],
)

kiln_library(
    name = "progress_bar",
    hdrs = ["progress_bar.h"],
    deps = ["//client/cli/report"],
)

kiln_library(
    name = "server_flags",
    srcs = ["server_flags.cc"],
    hdrs = ["server_flags.h"],
    deps = [
        "//client/net:options",
        "//plan_format/support:secret_file",
    ],
)

kiln_library(
    name = "model_file",
    srcs = [
        "model_file.cc",
        "model_folder.cc",
        "model_folder.h",
    ],
    hdrs = ["model_file.h"],
    deps = [
        "//compiler/import",
        "//plan_format:plan_file",
        "//plan_format/service:messages",
    ],
)

# Parsing a command line takes no time, and optimising CLI11 takes half a minute.
kiln_binary(
    name = "kiln",
    srcs = ["kiln_main.cc"],
    copts = UNOPTIMISED,
    deps = [
        ":program",
        "//client/cli/commands",
        "//client/cli/commands:job",
    ],
)

kiln_binary(
    name = "kiln-admin",
    srcs = ["admin_main.cc"],
    copts = UNOPTIMISED,
    deps = [
        ":program",
        "//client/cli/admin",
        "//plan_format/support:byte_size",
        "//plan_format/support:secret_file",
    ],
)
