load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "options",
    srcs = ["call_options.cc"],
    hdrs = [
        "call_options.h",
        "server_options.h",
    ],
    deps = ["//plan_format/support:periodic"],
)

kiln_library(
    name = "net",
    srcs = [
        "connection.cc",
        "link.cc",
        "link.h",
        "transport.cc",
    ],
    hdrs = [
        "connection.h",
        "transport.h",
    ],
    deps = [
        ":options",
        "//plan_format/service:address",
        "//plan_format/service:wire",
        "@sys//:grpc",
    ],
)
