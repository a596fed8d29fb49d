load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "end_to_end_test",
    size = "medium",
    srcs = [
        "bad_input_test.cc",
        "commands_test.cc",
        "files_test.cc",
        "minimum_profile_test.cc",
        "models.cc",
        "models.h",
        "programs.cc",
        "programs.h",
        "server_test.cc",
    ],
    data = [
        "//client/cli:kiln",
        "//client/cli:kiln-admin",
        "//server:kiln-server",
    ],
    deps = [
        "//client/cli/io:image",
        "//client/cli/io:npy",
        "//compiler/graph",
        "//compiler/import",
        "//compiler/import/onnx:proto",
        "//compiler/import/tflite:model_writer",
        "//plan_format:plan_file",
        "//plan_format/support:files",
        "//plan_format/support:scratch_folder",
    ],
)
