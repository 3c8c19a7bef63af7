"""What each command does. Each imports what it needs, so that the light ones start at once."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from zoo import api
from zoo.cli.answers import Report, answer_each, gather
from zoo.cli.console import Console
from zoo.errors import InputError, ZooError
from zoo.quiet import import_tensorflow


def demo(arguments: Namespace, console: Console) -> None:
    import_tensorflow()
    from zoo.demo import demo

    console.text(f"Report: {demo(arguments.out, quick=arguments.quick)}")


def list_models(arguments: Namespace, console: Console) -> None:
    from zoo import presets
    from zoo.training.configs import bundled_configs

    columns = ("name", "task", "score", "summary")
    groups = {
        "preset": [{**card, "name": name} for name, card in presets.cards().items()],
        "config": [asdict(config) for config in bundled_configs()],
    }
    rows = [["", *columns]]
    for kind, items in groups.items():
        for item in items:
            if console.json:
                console.value({"kind": kind, **{column: item[column] for column in columns}})
            rows.append([kind, *(_cell(item[column]) for column in columns)])
    if not console.json:
        console.table(rows)


def info(arguments: Namespace, console: Console) -> None:
    for file in arguments.files:
        try:
            facts = api.info(file)
        except Exception as error:
            console.fail(error, file)
            continue
        if console.json:
            console.value({"file": str(file), **facts} if len(arguments.files) > 1 else facts)
        else:
            low, high = (", ".join(f"{x:.8g}" for x in corner) for corner in facts["bounds"])
            counts = f"{facts['points']:,} points, {facts['faces']:,} faces"
            console.text(f"{file}: {counts}, from ({low}) to ({high})")


def train(arguments: Namespace, console: Console) -> None:
    api.train(
        arguments.config,
        arguments.data,
        arguments.out,
        arguments.category,
        arguments.gin,
        arguments.up,
        arguments.unit,
        arguments.start,
    )


def name(arguments: Namespace, console: Console) -> None:
    if len(arguments.example or ()) > 2:
        raise ZooError("--from takes a shape and its label file; put the names before it")
    example, labels = [*(arguments.example or ()), None, None][:2]
    model = api.name(
        arguments.model, arguments.names, example, labels, arguments.out, **_said(arguments)
    )
    names = model.description.details.get("names") or ()
    console.text(f"Named {model.folder}: {', '.join(map(str, names))}")


def evaluate(arguments: Namespace, console: Console) -> None:
    data, report = api.existing_folder(arguments.data), Report(arguments, console)
    model = _open(arguments)
    evaluation = model.evaluate(data, arguments.split, arguments.category, **_said(arguments))
    if console.json:
        console.value(evaluation.metrics)
    else:
        console.table(list(_metric_rows(evaluation.metrics)))
    for block in evaluation.blocks:
        report.add(block)
    report.write(model.description.identity, data.resolve(), arguments.split, arguments.category)


def predict(arguments: Namespace, console: Console) -> None:
    if inputs := gather(arguments.inputs, console):
        report = Report(arguments, console, inputs)
        model = _open(arguments)
        question = [model.description.task]
        answer_each(inputs, lambda file: model.predict(file, **_said(arguments)), report, question)


def transfer(arguments: Namespace, console: Console) -> None:
    source = api.as_shape(arguments.source)
    if inputs := gather(arguments.inputs, console):
        painted = [arguments.source, arguments.labels]
        report = Report(arguments, console, [*inputs, *painted])
        carry = _open(arguments).transfer(
            source,
            arguments.labels,
            arguments.kind,
            arguments.map,
            arguments.method,
            **_said(arguments),
        )
        report.add(carry.scene())
        answer_each(inputs, carry, report, painted)


def index(arguments: Namespace, console: Console) -> None:
    folder = api.existing_folder(arguments.folder)
    import_tensorflow()
    from zoo.search import build_index

    built = build_index(arguments.model, folder, arguments.out, api.options(**_said(arguments)))
    for error in built.skipped:
        console.fail(error)
    counts = {"shapes": built.total, "added": built.added, "removed": built.removed}
    if console.json:
        console.value({"index": str(arguments.out), **counts})
    else:
        console.text(f"{arguments.out}: " + ", ".join(f"{n:,} {k}" for k, n in counts.items()))


def search(arguments: Namespace, console: Console) -> None:
    if not arguments.index.is_file():
        raise InputError(arguments.index, "is not an index; make one with `zoo index`")
    import_tensorflow()
    from zoo.search import search

    report = Report(arguments, console, [arguments.file, arguments.index])
    options = api.options(**_said(arguments))
    found = search(arguments.index, arguments.file, arguments.k, options, arguments.model)
    if console.json:
        for hit in found.hits:
            console.value({**hit.json(), "unfamiliar": found.unfamiliar})
    else:
        console.table([[f"{hit.score:.3f}", hit.file] for hit in found.hits])
        if found.unfamiliar:
            console.text(f"{arguments.file} is unfamiliar to the model")
    if report.outputs:
        report.add(found.block())
        report.write(arguments.index.resolve(), arguments.file)


def export(arguments: Namespace, console: Console) -> None:
    console.text(str(api.export(arguments.model, arguments.repo, arguments.name)))


def serve(arguments: Namespace, console: Console) -> None:
    flags = ("host", "port", "rest_port", "max_request_mb", "stock")
    api.serve(arguments.repo, **{flag: getattr(arguments, flag) for flag in flags})


def _open(arguments: Namespace) -> api.Model:
    if arguments.server is None:
        return api.load(arguments.model)
    tls = arguments.ca or arguments.tls
    return api.Client(arguments.server, arguments.model, timeout=arguments.timeout, tls=tls)


def _said(arguments: Namespace) -> dict[str, Any]:
    return {"up": arguments.up, "unit": arguments.unit}


def _cell(value: Any) -> str:
    """A listed text, or a card's score."""
    return f"{value['value']} {value['metric']}" if isinstance(value, Mapping) else value or "-"


def _metric_rows(metrics: Mapping[str, Any], indent: str = "") -> Iterator[list[str]]:
    """Single figures, nested by indentation. Curves and tables are left to the page."""
    for key, value in metrics.items():
        if isinstance(value, Mapping):
            if rows := list(_metric_rows(value, indent + "  ")):
                yield from [[f"{indent}{key}", ""], *rows]
        elif isinstance(value, float):
            yield [f"{indent}{key}", f"{value:.4g}"]
        elif not isinstance(value, list | tuple):
            yield [f"{indent}{key}", "-" if value is None else str(value)]


COMMANDS: dict[str, Callable[[Namespace, Console], None]] = {
    "demo": demo,
    "list": list_models,
    "info": info,
    "train": train,
    "name": name,
    "evaluate": evaluate,
    "predict": predict,
    "transfer": transfer,
    "index": index,
    "search": search,
    "export": export,
    "serve": serve,
}
