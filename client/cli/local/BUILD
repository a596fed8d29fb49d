load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "local",
    deps = ["//client/cache", "//client/fetch", "//compiler/tuning"],
)

kiln_test(
    name = "local_test",
    data = ["//deploy:tuning/nvidia-h100.txt"],
    deps = [":local"],
)
