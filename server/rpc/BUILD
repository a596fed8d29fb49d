load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

# gRPC's pkg-config files leave its reflection library out.
kiln_library(
    name = "rpc",
    linkopts = select({
        "@sys//:static": ["-l:libgrpc++_reflection.a"],
        "//conditions:default": ["-lgrpc++_reflection"],
    }),
    deps = [
        "//server/catalog",
        "//server/storage",
        "//server/support",
        "@sys//:grpc",
        "@sys//:microhttpd",
    ],
)
