load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_library", "kiln_test")

kiln_library(
    name = "random_graph",
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    copts = UNOPTIMISED,
    deps = ["//compiler/graph", "//compiler/lowering"],
)

kiln_test(
    name = "simplify_test",
    srcs = ["simplify_test.cc"],
    deps = [":random_graph", "//compiler/passes"],
)

kiln_test(
    name = "device_test",
    srcs = ["device_test.cc"],
    size = "large",
    # With empty caches, the drivers compile for most of the usual 15 minutes.
    timeout = "eternal",
    deps = [":random_graph", "//compiler", "//executor"],
)

kiln_test(
    name = "proof_test",
    srcs = ["proof_test.cc"],
    size = "large",
    deps = [":random_graph", "//compiler", "//compiler/graph:testing", "//executor"],
)
