load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_library", "kiln_test")

kiln_library(
    name = "models",
    srcs = ["models.cc"],
    hdrs = ["models.h"],
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["//compiler/import/tflite:model_writer"],
)

kiln_library(
    name = "fixture",
    srcs = ["fixture.cc"],
    hdrs = ["fixture.h"],
    testonly = True,
    copts = UNOPTIMISED,
    data = ["//server:kiln-server"],
    visibility = ["//tests:__subpackages__"],
    deps = [":models", "//client/cli/admin", "//plan_format/support:testing", "//server", "@sys//:gtest_main"],
)

kiln_test(
    name = "service_test",
    helpers = ["fleet_fixture.h", "proxy.*"],
    deps = [":fixture", "//client/api"],
)
