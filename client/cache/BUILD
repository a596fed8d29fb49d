load("//bazel:codegen.bzl", "cc_protobuf_library")
load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

cc_protobuf_library(
    name = "notes_proto",
    src = "notes.proto",
    imports_service = True,
)

kiln_library(
    name = "cache",
    deps = [":notes_proto", "//plan_format/protocol", "//plan_format/support:disk"],
)

kiln_test(
    name = "cache_test",
    deps = [":cache", "//plan_format/plan:sample_plan"],
)
