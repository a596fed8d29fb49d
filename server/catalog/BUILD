load("//bazel:codegen.bzl", "cc_protobuf_library")
load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

cc_protobuf_library(
    name = "stored_proto",
    src = "stored.proto",
    imports_service = True,
)

kiln_library(
    name = "catalog",
    deps = [
        ":stored_proto",
        "//compiler",
        "//compiler/tuning",
        "//server/storage",
        "//server/support",
        "@sys//:crypto",
    ],
)
