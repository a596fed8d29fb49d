load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "end_to_end_test",
    helpers = ["models.*", "programs.*"],
    data = ["//client/cli:kiln", "//client/cli:kiln-admin", "//server:kiln-server"],
    deps = [
        "//client/cli/io",
        "//compiler/import",
        "//compiler/import/tflite:model_writer",
        "//plan_format/support:disk",
        "//tests/language:tiny_models",
        "//tests/service:models",
    ],
)
