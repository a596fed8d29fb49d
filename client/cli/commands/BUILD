load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

genrule(
    name = "profiles_gen",
    srcs = ["//deploy:profiles"],
    outs = ["profiles.inc"],
    cmd = """for file in $(SRCS); do
      echo "{\\"$$(basename $$file .json)\\", R\\"json($$(cat $$file))json\\"},"
    done > $@""",
)

kiln_library(
    name = "commands",
    textual_hdrs = [":profiles_gen"],
    deps = [
        "//client/cli",
        "//client/cli/io",
        "//client/cli/local",
        "//client/cli/report",
        "//client/loading",
        "//client/tuner",
        "//compiler",
        "//compiler/codegen",
        "//compiler/graph",
        "//compiler/import",
        "//compiler/import:common",
        "//compiler/tuning",
        "//executor",
    ],
)

kiln_test(
    name = "commands_test",
    deps = [":commands", "//compiler/import/tflite:model_writer"],
)
