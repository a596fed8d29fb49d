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
    srcs = [
        "bundle.cc",
        "held_files.cc",
        "partial_download.cc",
        "plan_assembly.cc",
        "shelf.cc",
        "signers.cc",
    ],
    hdrs = [
        "bundle.h",
        "held_files.h",
        "partial_download.h",
        "plan_assembly.h",
        "shelf.h",
        "signers.h",
    ],
    deps = [
        ":notes_proto",
        "//client:plan_source",
        "//plan_format/service:wire",
        "//plan_format/support:cache_folder",
        "//plan_format/support:file_lock",
        "//plan_format/support:files",
        "//plan_format/support:shared_bytes",
    ],
)

kiln_test(
    name = "cache_test",
    deps = [
        ":cache",
        "//plan_format/support:scratch_folder",
        "//plan_format:sample_plan",
    ],
)
