load("//bazel:kiln.bzl", "kiln_binary", "kiln_library", "kiln_test")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "blob_store",
    srcs = ["folder_blob_store.cc"],
    hdrs = ["blob_store.h"],
    deps = [
        "//plan_format/support:digest",
        "//plan_format/support:files",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "sqlite",
    srcs = ["sqlite.cc"],
    hdrs = ["sqlite.h"],
    deps = [
        "//plan_format/support:digest",
        "//plan_format/support:status_macros",
        "@sys//:sqlite",
    ],
)

kiln_library(
    name = "catalog",
    srcs = [
        "sqlite_catalog.cc",
        "sqlite_schema.cc",
        "sqlite_schema.h",
    ],
    hdrs = ["catalog.h"],
    deps = [
        ":sqlite",
        "//compiler/requests:record_text",
        "//plan_format/service:messages",
    ],
)

kiln_library(
    name = "store",
    srcs = ["store.cc"],
    hdrs = ["store.h"],
    deps = [
        ":blob_store",
        ":catalog",
    ],
)

kiln_library(
    name = "planner",
    srcs = ["planner.cc"],
    hdrs = [
        "keyed_mutex.h",
        "planner.h",
    ],
    deps = [
        ":store",
        "//compiler/requests",
    ],
)

kiln_library(
    name = "grpc_server",
    srcs = ["grpc_server.cc"],
    hdrs = ["grpc_server.h"],
    # gRPC's pkg-config files leave this library out.
    linkopts = select({
        "@sys//:static": ["-l:libgrpc++_reflection.a"],
        "//conditions:default": ["-lgrpc++_reflection"],
    }),
    deps = [
        ":planner",
        ":store",
        "//plan_format/service:address",
        "//plan_format/service:proto",
        "//plan_format/service:wire",
    ],
)

kiln_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        ":grpc_server",
        ":planner",
        ":store",
        "//plan_format/service:address",
        "//plan_format/support:file_lock",
    ],
)

kiln_binary(
    name = "kiln-server",
    srcs = ["main.cc"],
    # CLI11 takes long to optimise, and runs once.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//visibility:public"],
    deps = [":server"],
)

kiln_test(
    name = "store_test",
    deps = [
        ":sqlite",
        ":store",
        "//plan_format:sample_plan",
        "//plan_format/support:files",
        "//plan_format/support:scratch_folder",
    ],
)
