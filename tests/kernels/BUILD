load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_binary", "kiln_library", "kiln_test")

kiln_library(
    name = "listings",
    exclude = ["write_listings.cc"],
    copts = UNOPTIMISED,
    deps = ["//compiler", "//compiler/codegen", "//compiler/graph", "//compiler/lowering"],
)

kiln_binary(
    name = "write_listings",
    srcs = ["write_listings.cc"],
    copts = UNOPTIMISED,
    deps = [":listings", "//plan_format/support:disk"],
)

kiln_test(
    name = "kernels_test",
    deps = [":listings"],
)
