load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "blocks_test",
    size = "large",
    helpers = ["*.h"],
    # Debian's lavapipe has no cooperative matrices. cooperative.sh runs those tests on a newer one.
    args = ["--gtest_filter=-*cooperative*"],
    deps = ["//compiler", "//compiler/lowering", "//executor", "//tests/random_graphs:random_graph"],
)
