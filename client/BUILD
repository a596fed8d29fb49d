load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "server_options",
    hdrs = ["server_options.h"],
)

kiln_library(
    name = "plan_source",
    srcs = [
        "call_options.cc",
        "plan_source.cc",
    ],
    hdrs = [
        "call_options.h",
        "plan_source.h",
    ],
    deps = [
        "//plan_format:gpu_info",
        "//plan_format/service:messages",
    ],
)

kiln_library(
    name = "admin_client",
    hdrs = ["admin_client.h"],
    deps = [":connection"],
)

kiln_library(
    name = "connection",
    srcs = [
        "channel.cc",
        "channel.h",
        "connection.cc",
        "rpc.h",
    ],
    hdrs = [
        "admin_client.h",
        "connection.h",
    ],
    deps = [
        ":plan_source",
        ":server_options",
        "//plan_format/service:address",
        "//plan_format/service:proto",
        "//plan_format/service:wire",
    ],
)

kiln_library(
    name = "plan_assembly",
    srcs = ["plan_assembly.cc"],
    hdrs = ["plan_assembly.h"],
    deps = ["//plan_format/service:messages"],
)

kiln_library(
    name = "kept_files",
    srcs = ["kept_files.cc"],
    hdrs = ["kept_files.h"],
    deps = [
        "//plan_format/service:messages",
        "//plan_format/support:cache_folder",
        "//plan_format/support:files",
    ],
)

kiln_library(
    name = "remote_source",
    srcs = [
        "partial_download.cc",
        "partial_download.h",
        "remote_source.cc",
    ],
    hdrs = ["remote_source.h"],
    deps = [
        ":connection",
        ":kept_files",
        ":plan_assembly",
        ":plan_source",
        ":server_options",
        "//plan_format/support:file_lock",
        "//plan_format/support:files",
        "//plan_format/support:shared_bytes",
    ],
)

kiln_library(
    name = "fitting",
    hdrs = ["fitting.h"],
    deps = [
        "//plan_format:gpu_info",
        "//plan_format:load_errors",
    ],
)

kiln_library(
    name = "plan_loader",
    srcs = ["plan_loader.cc"],
    hdrs = ["plan_loader.h"],
    linkopts = ["-pthread"],
    deps = [
        ":fitting",
        ":remote_source",
    ],
)

kiln_test(
    name = "cache_test",
    deps = [
        ":kept_files",
        ":plan_assembly",
        "//plan_format:sample_plan",
        "//plan_format/support:files",
        "//plan_format/support:scratch_folder",
    ],
)
