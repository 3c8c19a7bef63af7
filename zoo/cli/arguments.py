"""The commands and their flags."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from zoo.api import AXES, UNITS

DEFAULT_OUT = Path("zoo-results")
_MODEL = "a preset's name, a run's folder or an exported model"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("shape-zoo", version("shape-zoo"))
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    about = "Parts, keypoints, instances, transfer, classification and search for 3D shapes."
    top = _Parser(prog="zoo", description=about, allow_abbrev=False)
    top.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=name)
        return parser

    for add in (_add_basics, _add_training, _add_answers, _add_search, _add_deployment):
        add(command)
    if argv and argv[0] in commands.choices:  # Only a command's own parser lets flags split files.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return top.parse_args(argv or ["--help"])


Command = Callable[[str, str], argparse.ArgumentParser]


def _add_basics(command: Command) -> None:
    demo = command("demo", "Generate shapes, train, evaluate, export, serve, query and report.")
    demo.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    demo.add_argument("--quick", action="store_true", help="a few steps only, to try an install")

    _json(command("list", "Show the presets and the bundled configs."))

    info = command("info", "Show a shape's points, faces and bounds.")
    info.add_argument("files", nargs="+", type=Path, metavar="FILE")
    _json(info)


def _add_training(command: Command) -> None:
    train = command("train", "Train a model. The same command again resumes.")
    train.add_argument("config", metavar="CONFIG", help="a .gin file, or a name from `zoo list`")
    _data(train)
    train.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    binding = "a binding, such as 'train.steps = 500'; may be repeated"
    train.add_argument("--gin", action="append", default=[], metavar="BINDING", help=binding)
    train.add_argument("--from", dest="start", metavar="MODEL", help="a preset or run to fine-tune")
    _options(train)

    name = command("name", "Name a model's atoms, in order or after one labelled shape.")
    name.add_argument("model", metavar="MODEL", help="a run's folder, or a preset with --out")
    names = "one per atom; with --from, one per label id in ascending order"
    name.add_argument("names", nargs="*", metavar="NAME", help=names)
    example = "a shape, and its label file unless it holds labels itself"
    name.add_argument(
        "--from", dest="example", nargs="+", type=Path, metavar=("SHAPE", "LABELS"), help=example
    )
    name.add_argument("--out", type=Path, metavar="DIR", help="name a copy, in this new folder")
    _options(name)


def _add_answers(command: Command) -> None:
    evaluate = command("evaluate", "Score a model on a data set.")
    _model(evaluate)
    _data(evaluate)
    splits = ("train", "val", "test", "all")
    evaluate.add_argument("--split", choices=splits, default="test", help="default: test")

    predict = command("predict", "Answer for each shape, as files and pictures or as JSON lines.")
    _model(predict)
    predict.add_argument("inputs", nargs="+", type=Path, metavar="FILE_OR_DIR")

    transfer = command("transfer", "Carry one shape's labels or values to other shapes.")
    _model(transfer)
    transfer.add_argument("source", type=Path, metavar="SOURCE", help="the painted shape")
    transfer.add_argument("labels", type=Path, metavar="LABELS", help="a number per face or point")
    transfer.add_argument("inputs", nargs="+", type=Path, metavar="TARGET", help="files or folders")
    kind = "what LABELS holds (default: told from the file)"
    transfer.add_argument("--as", dest="kind", choices=("labels", "values"), help=kind)
    transfer.add_argument("--map", action="store_true", help="also write a point-to-point map")
    method = "how to carry (default: the model's own)"
    transfer.add_argument("--method", choices=("map", "projection"), help=method)

    for parser in (evaluate, predict, transfer):
        _results(parser)
        _options(parser)
        _server(parser)


def _add_search(command: Command) -> None:
    index = command("index", "Embed a folder of shapes for search. Again, it embeds only the new.")
    index.add_argument("model", metavar="MODEL", help=_MODEL)
    index.add_argument("folder", type=Path, metavar="DIR")
    index.add_argument("--out", type=Path, required=True, metavar="INDEX", help="the index file")
    _json(index)
    _options(index)

    search = command("search", "Find the indexed shapes that are most like one shape.")
    search.add_argument("index", type=Path, metavar="INDEX")
    search.add_argument("file", type=Path, metavar="FILE")
    search.add_argument("-k", type=_within(1, 10**9), default=10, help="how many (default: 10)")
    search.add_argument("--model", help="where the index's model now lies, if it has moved")
    _results(search)
    _options(search)


def _add_deployment(command: Command) -> None:
    export = command("export", "Write the next version of a model for serving.")
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument("repo", type=Path, metavar="REPO", help="the folder of served models")
    export.add_argument("--name", help="the served name (default: the model's own)")

    serve = command("serve", "Serve every model in a folder, over TF Serving's protocol.")
    serve.add_argument("repo", type=Path, metavar="REPO")
    port = _within(0, 65535)
    serve.add_argument("--port", type=port, default=8500, help="gRPC (default: 8500; 0: any)")
    serve.add_argument("--rest-port", type=port, default=8501, help="REST (default: 8501; 0: any)")
    serve.add_argument("--host", default="127.0.0.1", help="where to listen (default: 127.0.0.1)")
    limit = "the largest request (default: 256)"
    serve.add_argument(
        "--max-request-mb", type=_within(1, 2047), default=256, metavar="MB", help=limit
    )
    serve.add_argument("--stock", action="store_true", help="start tensorflow_model_server instead")


def _model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"{_MODEL}; with --server, the served name")


def _data(parser: argparse.ArgumentParser) -> None:
    data = "a data set as it unzips, or a folder of shapes"
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help=data)
    parser.add_argument("--category", metavar="NAME", help="use only this category of the data")


def _json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON lines, and nothing else")


def _results(parser: argparse.ArgumentParser) -> None:
    out = f"where to write (default: {DEFAULT_OUT}; with --json, nowhere)"
    parser.add_argument("--out", type=Path, metavar="DIR", help=out)
    _json(parser)


def _options(parser: argparse.ArgumentParser) -> None:
    up = "the axis that points up (default: found, or the data's custom)"
    parser.add_argument("--up", type=str.lower, choices=AXES, help=up)
    parser.add_argument("--unit", choices=UNITS, default="m", help="of scans (default: m)")


def _server(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--server", metavar="HOST:PORT", help="ask a served model over gRPC")
    wait = "the deadline of each request (default: 60)"
    parser.add_argument("--timeout", type=float, default=60.0, metavar="SECONDS", help=wait)
    parser.add_argument("--tls", action="store_true", help="use TLS, with the system's roots")
    parser.add_argument("--ca", type=Path, metavar="FILE", help="use TLS, trusting this authority")


def _within(lowest: int, highest: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(f"must be from {lowest} to {highest}, not {text}")
        return int(text)

    return number
