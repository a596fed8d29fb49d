load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "net",
    linkopts = ["-ldl"],
    deps = ["//plan_format/protocol", "//plan_format/protocol:address", "@sys//:grpc"],
)
