load("//bazel:codegen.bzl", "cc_protobuf_library")
load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

cc_protobuf_library(
    name = "job_proto",
    src = "job.proto",
    imports_service = True,
)

kiln_library(
    name = "workers",
    deps = [
        ":job_proto",
        "//compiler/tuning",
        "//server/catalog",
        "//server/storage",
        "//server/support",
    ],
)
