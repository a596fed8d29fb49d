load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "known_faults_test",
    deps = [
        "//compiler",
        "//compiler/graph",
        "//compiler/import",
        "//compiler/import/tflite:model_writer",
        "//executor",
        "//plan_format:plan_file",
    ],
)
