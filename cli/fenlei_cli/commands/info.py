"""`fenlei info`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from fenlei import modelfile
from fenlei._util.messages import printable
from fenlei.data.table import quoted
from fenlei.errors import ModelError
from fenlei.evaluation.intervals import with_interval
from fenlei.modelfile import ModelFile, versions
from fenlei.modelfile.summary import summarise, training_of
from fenlei.spec import LEVEL_SEPARATOR, ModelInfo
from fenlei_cli.quoting import shell_word
from fenlei_cli.terminal import print_table, results


def info(model: Path, /, *, json: bool = False) -> None:
    """Show a model's labels, size, thresholds, dev figures and the columns that it reads.

    Args:
        model: A model file, a run folder, or a folder of numbered versions.
        json: Print one JSON object, as `export --info-json` writes it.
    """
    if (model / "run.safetensors").is_file() and not (model / modelfile.FILE_NAME).exists():
        command = f"fenlei export {shell_word(str(model))}"
        raise ModelError(f"{model}: has no model file yet. Write one with: {command}")
    file = modelfile.read(versions.newest(model))
    if json:
        print(msgspec.json.encode(summarise(file)).decode())
        return
    for caption, value in _facts(file):
        results.print(printable(f"{caption + ':':15}{value}"))
    results.print()
    rows = training_of(file.info).label_rows
    print_table(
        ["label", "rows", "threshold"],
        (
            [label, rows.get(label, "unknown"), f"{threshold:.3g}"]
            for label, threshold in zip(file.info.labels, file.info.thresholds, strict=True)
        ),
    )


def _facts(file: ModelFile) -> Iterator[tuple[str, object]]:
    about, training = file.info, training_of(file.info)
    yield "Version", file.version
    yield "Architecture", f"{about.architecture}, {about.precision}"
    yield "Size", f"{len(file.content):,} bytes, in format {file.format}"
    yield "Labels", "; ".join(_kind_of_labels(about))
    if about.best_threshold is not None:
        yield "Best label", f"also given from a score of {about.best_threshold:.3g}"
    joined = ", the filled cells joined by one space" if len(about.text_columns) > 1 else ""
    yield "Text from", quoted(about.text_columns, len(about.text_columns)) + joined or "unknown"
    yield "Labels from", quoted(about.label_columns) or "unknown"
    yield "Reads", f"the first {about.max_length} symbols" if about.max_length else "whole texts"
    yield "Trained by", f"fenlei {training.fenlei}" if training.fenlei else "unknown"
    yield "Training rows", training.train_rows or "unknown"
    yield "Fingerprint", training.data_fingerprint or "unknown"
    if training.dev_accuracy is not None and training.dev_macro_f1 is not None:
        how = "by cross-validation" if training.cross_validated else "set apart"
        accuracy = with_interval(training.dev_accuracy, training.dev_rows, "95% interval ")
        yield "Dev figures", f"accuracy {accuracy}, macro-F1 {training.dev_macro_f1:.1%}"
        yield "Dev rows", f"{training.dev_rows:,}, {how}"
    else:
        yield "Dev figures", "unknown"


def _kind_of_labels(about: ModelInfo) -> Iterator[str]:
    yield f"{len(about.labels):,}"
    yield "several for a text" if about.multi_label else "one for a text"
    if about.hierarchy:
        yield f"a tree of depth {1 + max(label.count(LEVEL_SEPARATOR) for label in about.labels)}"
    if about.off_topic:
        yield "none for off-topic texts"
