load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

kiln_library(
    name = "models",
    testonly = True,
    srcs = ["models.cc"],
    hdrs = ["models.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//compiler/import/tflite:model_writer"],
)

kiln_test(
    name = "service_test",
    srcs = glob(["*_test.cc"]) + [
        "fixture.cc",
        "fixture.h",
        "fleet_fixture.h",
        "proxy.cc",
        "proxy.h",
    ],
    data = ["//server:kiln-server"],
    deps = [
        ":models",
        "//client/cli/admin",
        "//client/cli/local",
        "//client/cli/local:records",
        "//client/loading",
        "//client/tuner",
        "//compiler",
        "//plan_format/support:scratch_folder",
        "//server",
    ],
)
