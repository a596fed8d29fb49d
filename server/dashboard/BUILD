load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

genrule(
    name = "assets_gen",
    srcs = glob(["assets/*"]),
    outs = ["assets.inc"],
    cmd = """for file in $(SRCS); do
      printf '{"/%s", R"asset(' "$$(basename $$file)" && cat $$file && echo ')asset"},'
    done > $@""",
)

kiln_library(
    name = "dashboard",
    textual_hdrs = [":assets_gen"],
    deps = ["//server/rpc", "//server/support"],
)
