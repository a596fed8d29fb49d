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
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        ":job_proto",
        "//server/catalog",
    ],
)
