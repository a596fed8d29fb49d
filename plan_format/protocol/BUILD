load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//visibility:public"])

kiln_library(
    name = "protocol",
    exclude = ["address.*", "local_socket.*"],
    deps = [
        "//plan_format/plan",
        "//plan_format/service:admin_proto",
        "//plan_format/service:proto",
        "@sys//:sodium",
        "@sys//:zstd",
    ],
)

kiln_library(
    name = "address",
    srcs = ["address.cc", "local_socket.cc"],
    hdrs = ["address.h", "local_socket.h"],
)

kiln_test(
    name = "protocol_test",
    deps = [":address", ":protocol"],
)
