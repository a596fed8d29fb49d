load("//bazel:codegen.bzl", "cc_protobuf_library")
load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//visibility:public"])

kiln_library(
    name = "messages",
    srcs = [
        "messages.cc",
        "model_name.cc",
    ],
    hdrs = [
        "messages.h",
        "model_name.h",
        "overload.h",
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
    srcs = [
        "address.cc",
        "local_socket.cc",
    ],
    hdrs = [
        "address.h",
        "local_socket.h",
    ],
)

exports_files(["service.proto"])

cc_protobuf_library(
    name = "proto",
    src = "service.proto",
)

cc_protobuf_library(
    name = "admin_proto",
    src = "admin.proto",
    imports_service = True,
)

kiln_library(
    name = "wire",
    srcs = [
        "methods.cc",
        "rollout.cc",
        "signing.cc",
        "wire.cc",
    ],
    hdrs = [
        "methods.h",
        "rollout.h",
        "signing.h",
        "wire.h",
    ],
    deps = [
        ":admin_proto",
        ":messages",
        ":proto",
        "//plan_format:gpu_info_json",
        "//plan_format/support:status_macros",
        "@sys//:crypto",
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
