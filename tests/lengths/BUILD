load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "lengths_test",
    deps = ["//tests/known_faults:on_device"],
)
