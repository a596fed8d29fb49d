load("//bazel:codegen.bzl", "cc_grpc_library")
load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//visibility:public"])

kiln_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = [
        "messages.h",
        "tuning_session.h",
    ],
    deps = [
        "//plan_format:inference_options",
        "//plan_format:plan",
        "//plan_format:plan_file",
        "//plan_format/support:digest",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
)

cc_grpc_library(
    name = "proto",
    src = "service.proto",
)

kiln_library(
    name = "wire",
    srcs = ["wire.cc"],
    hdrs = ["wire.h"],
    deps = [
        ":messages",
        ":proto",
        "//plan_format/support:status_macros",
        "@sys//:zstd",
    ],
)

kiln_test(
    name = "service_test",
    deps = [
        ":address",
        ":messages",
        ":wire",
    ],
)
