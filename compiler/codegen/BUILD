load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "codegen",
    deps = ["//compiler/graph", "//compiler/target", "@sys//:glslang"],
)

kiln_test(
    name = "codegen_test",
    deps = [":codegen"],
)

# They write their own kernels, and Vulkan takes those only as SPIR-V.
cc_library(
    name = "for_executor_tests",
    testonly = True,
    visibility = ["//executor:__pkg__"],
    deps = [":codegen"],
)
