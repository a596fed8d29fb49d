load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//visibility:public"])

kiln_library(
    name = "support",
    srcs = ["byte_size.cc", "digest.cc", "sha256.cc"],
    hdrs = [
        "byte_sink.h",
        "byte_size.h",
        "digest.h",
        "fork_guard.h",
        "half.h",
        "names.h",
        "periodic.h",
        "sha256.h",
        "shared_bytes.h",
        "status_macros.h",
    ],
    linkopts = ["-pthread"],
)

kiln_library(
    name = "disk",
    srcs = [
        "cache_folder.cc",
        "environment.cc",
        "file_lock.cc",
        "files.cc",
        "open_file.cc",
        "output_file.cc",
        "secret_file.cc",
    ],
    hdrs = [
        "cache_folder.h",
        "environment.h",
        "file_lock.h",
        "files.h",
        "open_file.h",
        "output_file.h",
        "secret_file.h",
    ],
    visibility = ["//:disk_users"],
    deps = [":support"],
)

kiln_library(
    name = "testing",
    hdrs = ["scratch_folder.h", "status_matchers.h"],
    testonly = True,
    deps = [":support"],
)

kiln_test(
    name = "support_test",
    deps = [":support", "@sys//:sodium"],
)
