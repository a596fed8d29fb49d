load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "plan_source",
    srcs = ["plan_source.cc"],
    hdrs = ["plan_source.h"],
    deps = [
        "//client/net:options",
        "//plan_format/service:messages",
        "//plan_format:gpu_info",
    ],
)

kiln_library(
    name = "remote_source",
    srcs = [
        "plan_download.cc",
        "plan_fetcher.cc",
        "release_book.cc",
        "remote_source.cc",
        "remote_tuning.cc",
        "retries.h",
    ],
    hdrs = [
        "plan_download.h",
        "plan_fetcher.h",
        "release_book.h",
        "remote_source.h",
        "remote_tuning.h",
    ],
    deps = [
        ":plan_source",
        "//client/cache",
        "//client/net",
    ],
)
