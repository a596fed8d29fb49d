load("//bazel:codegen.bzl", "cc_protobuf_library")

# The RPCs. Clients in other languages compile these files by their paths, so they stay here.
package(default_visibility = ["//visibility:public"])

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
