# Pages that tests check against the code.
exports_files(["operators.md"])
