load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "rpc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # gRPC's pkg-config files leave this library out.
    linkopts = select({
        "@sys//:static": ["-l:libgrpc++_reflection.a"],
        "//conditions:default": ["-lgrpc++_reflection"],
    }),
    deps = [
        "//plan_format/service:address",
        "//server/catalog",
        "@sys//:grpc",
        "@sys//:microhttpd",
    ],
)
