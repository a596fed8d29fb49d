load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = [
    "//client/cli:__subpackages__",
    "//tests:__subpackages__",
])

kiln_library(
    name = "records",
    srcs = [
        "record_files.cc",
        "record_transfer.cc",
    ],
    hdrs = [
        "folder.h",
        "record_files.h",
        "record_transfer.h",
    ],
    deps = [
        "//compiler/requests:record_text",
        "//plan_format/support:files",
    ],
)

kiln_library(
    name = "local",
    srcs = ["local_source.cc"],
    hdrs = ["local_source.h"],
    deps = [
        ":records",
        "//client:plan_source",
        "//compiler/requests",
        "//plan_format/support:cache_folder",
        "//plan_format/support:file_lock",
        "//plan_format/support:files",
    ],
)

kiln_test(
    name = "records_test",
    data = ["//deploy:tuning/nvidia-h100.txt"],
    deps = [
        ":records",
        "//plan_format/support:files",
        "//plan_format/support:scratch_folder",
    ],
)
