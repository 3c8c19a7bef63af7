"""One library per layer, the command, and one test per folder of tests/.

`bazel test //:quick_test` runs the quick part, and `bazel test //...` everything.
"""

package(default_visibility = ["//visibility:public"])

_FRONT = ["zoo/api.py", "zoo/demo.py", "zoo/search.py"]

_BYTECODE = ["**/__pycache__/**"]

py_library(
    name = "base",
    srcs = glob(["zoo/*.py"], exclude = _FRONT),
)

[
    py_library(
        name = layer,
        srcs = glob(["zoo/%s/**/*.py" % layer]),
        data = glob(["zoo/%s/**" % layer], exclude = ["**/*.py"] + _BYTECODE) + data,
        deps = deps,
    )
    for layer, deps, data in [
        ("geometry", [":base"], []),
        ("datasets", [":geometry"], []),
        ("report", [":geometry"], []),
        ("presets", [":base"], []),
        ("models", [":base"], []),
        ("tasks", [":datasets", ":models", ":presets", ":report"], []),
        ("training", [":tasks"], glob(["configs/**/*.gin"])),
        ("deploy", [":tasks"], []),
    ]
]

py_library(
    name = "api",
    srcs = glob(_FRONT + ["zoo/cli/*.py"]),
    deps = [":deploy", ":training"],
)

py_binary(
    name = "shape-zoo",
    srcs = ["zoo/cli/__main__.py"],
    main = "zoo/cli/__main__.py",
    deps = [":api"],
)

_TEST_FILES = glob(["tests/**/test_*.py"])

_FOLDERS = {path.split("/")[1]: None for path in _TEST_FILES if path.count("/") > 1}

_SUITES = dict(
    {folder: glob(["tests/%s/**/test_*.py" % folder]) for folder in _FOLDERS},
    package = glob(["tests/test_*.py"]),
    quick = [
        "tests/datasets/test_cache.py",
        "tests/datasets/test_collection.py",
        "tests/training/test_configs.py",
        "tests/training/test_loop.py",
    ],
)

[
    py_test(
        name = "%s_test" % suite,
        size = "enormous",
        srcs = glob(["tests/**/*.py"]),
        args = files,
        data = ["pyproject.toml"] + glob(
            ["README.md", "benchmarks/**", "docs/**", "requirements.txt", "serving/**", "tests/**"],
            exclude = ["tests/**/*.py"] + _BYTECODE,
        ),
        main = "tests/run.py",
        tags = ["manual", "quick"] if suite == "quick" else [],
        deps = [":api"],
    )
    for suite, files in _SUITES.items()
]
