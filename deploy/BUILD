filegroup(
    name = "profiles",
    srcs = glob(["profiles/*.json"]),
    visibility = ["//visibility:public"],
)
