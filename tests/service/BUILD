load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

kiln_library(
    name = "models",
    srcs = ["models.cc"],
    hdrs = ["models.h"],
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["//compiler/import/tflite:model_writer"],
)

kiln_test(
    name = "service_test",
    helpers = ["fixture.*", "fleet_fixture.h", "proxy.*"],
    data = ["//server:kiln-server"],
    deps = [":models", "//client/api", "//client/cli/admin", "//server"],
)
