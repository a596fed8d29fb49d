load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//visibility:public"])

kiln_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
)

kiln_library(
    name = "status_matchers",
    testonly = True,
    hdrs = ["status_matchers.h"],
    deps = [":status_macros"],
)

kiln_library(
    name = "half",
    hdrs = ["half.h"],
)

kiln_library(
    name = "digest",
    srcs = ["digest.cc"],
    hdrs = ["digest.h"],
    deps = ["@sys//:crypto"],
)

kiln_library(
    name = "files",
    srcs = [
        "files.cc",
        "output_file.cc",
    ],
    hdrs = [
        "files.h",
        "output_file.h",
    ],
    visibility = ["//:disk_users"],
    deps = [":status_macros"],
)

kiln_library(
    name = "names",
    hdrs = ["names.h"],
)

kiln_library(
    name = "cache_folder",
    srcs = ["cache_folder.cc"],
    hdrs = ["cache_folder.h"],
    visibility = ["//:disk_users"],
    deps = [":digest"],
)

kiln_library(
    name = "shared_bytes",
    srcs = ["shared_bytes.cc"],
    hdrs = ["shared_bytes.h"],
    visibility = ["//:disk_users"],
)

kiln_library(
    name = "file_lock",
    srcs = ["file_lock.cc"],
    hdrs = ["file_lock.h"],
    visibility = ["//:disk_users"],
)

kiln_library(
    name = "fork_guard",
    hdrs = ["fork_guard.h"],
)

kiln_library(
    name = "scratch_folder",
    testonly = True,
    hdrs = ["scratch_folder.h"],
)

kiln_library(
    name = "periodic",
    hdrs = ["periodic.h"],
    linkopts = ["-pthread"],
)

kiln_library(
    name = "byte_size",
    srcs = ["byte_size.cc"],
    hdrs = ["byte_size.h"],
)

kiln_library(
    name = "secret_file",
    srcs = ["secret_file.cc"],
    hdrs = ["secret_file.h"],
    visibility = ["//:disk_users"],
    deps = [
        ":files",
        ":status_macros",
    ],
)
