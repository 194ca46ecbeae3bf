"""From labelled files to a run folder: reading and writing, around `fit`."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fenlei._util.files import StrPath
from fenlei._util.progress import OnProgress, ignore_progress
from fenlei.backends import profiles
from fenlei.data import Dataset, ReadOptions, read_labelled
from fenlei.evaluation.metrics import Evaluation
from fenlei.spec import AlphabetName
from fenlei_train.fit import fit
from fenlei_train.loop import follow, processes
from fenlei_train.rows.sources import Labels, Texts, read_descriptions, read_more
from fenlei_train.runs import workspace
from fenlei_train.runs.run import Run, save
from fenlei_train.settings import ClassWeight, Device, Preset, Settings, Symbols, Vectors


@dataclass(frozen=True)
class Trained:
    """What `train` made.

    Attributes:
        run: The network and its `info`.
        dev: Its figures on the dev rows, or by cross-validation. None if no row could be spared.
        notes: What was read, chosen or doubted, for people to read.
    """

    run: Run
    dev: Evaluation | None
    notes: list[str]


def train(
    data: StrPath | Sequence[StrPath] | None,
    output: StrPath,
    *,
    dev: StrPath | None = None,
    read: ReadOptions = ReadOptions(),
    arch: str = "fold",
    preset: Preset = "accurate",
    seed: int = 0,
    epochs: int | None = None,
    multi_label: bool = False,
    hierarchy: bool = False,
    labels: Labels | None = None,
    off_topic: Texts | None = None,
    class_weight: ClassWeight | None = None,
    typos: bool = False,
    no_cleaning: bool = False,
    min_precision: float | None = None,
    max_size: int | str | None = None,
    teacher: StrPath | None = None,
    unlabelled: Texts | None = None,
    device: Device = "auto",
    profile: StrPath | None = None,
    alphabet: AlphabetName = "hanzi",
    symbols: Symbols = 42,
    segment: bool = False,
    augment: bool = False,
    vectors: Vectors = "learned",
    dimensions: int | None = None,
    no_shuffle: bool = False,
    force: bool = False,
    resume: bool = False,
    report: Callable[[str], None] | None = None,
    on_progress: OnProgress = ignore_progress,
    then: Callable[[Run, Path], object] | None = None,
) -> Trained:
    """Train on labelled files, and write a run folder for `fenlei_export.export`.

    Under `torchrun` only the first process returns. The others exit from here when it ends.

    Args:
        data: A labelled file or folder, or several. With `labels` it may be None.
        output: The run folder to write.
        dev: Labelled rows to tune and report on. By default they are taken from `data`.
        read: What the files do not make plain, such as the label's column.
        arch: The architecture, such as "fold", "char-cnn" or "falcon".
        preset: "fast" leaves out fold's convolution: quicker, and a little less accurate.
        seed: The same seed, data and machine give the same model.
        epochs: The most passes over the data. By default it follows from the data's size.
        multi_label: A row may have several labels.
        hierarchy: Labels are paths of a tree, such as "parent##child".
        labels: Label names, each with any descriptions or keywords: a file, a list or a dict.
        off_topic: Texts that belong to no label: a file or a list. Their like get no label.
        class_weight: Such as {"投诉": 3} or "投诉=3": missing that label costs 3 times as much.
        typos: Also learn from each row with the slips of a pinyin keyboard.
        no_cleaning: Read texts as they are, with their spaces, markup, links and signatures.
        min_precision: Give no label where that is needed to be right this often, such as 0.95.
        max_size: The largest model file allowed, in bytes or such as "1MB".
        teacher: A Hugging Face encoder, by name or folder, to learn from.
        unlabelled: More texts to learn from, with or without a teacher: a file or a list.
        device: "auto" uses a GPU if one works.
        profile: A memory budget to train within: a profile's name or a TOML file.
        alphabet, symbols, segment, augment, vectors, dimensions, no_shuffle: What the papers'
            architectures read, as docs/papers.md describes.
        force: Replace an existing run, once the new one is ready.
        resume: Go on with an interrupted run.
        report: Is given each note as it arises.
        on_progress: Is given a description, the steps done and the steps in all.
        then: A last step, such as an export. It is given the run and a draft of its folder.
            Until it returns, the run can be resumed and an older one is intact.

    Example:
        trained = fenlei_train.train("data.tsv", "run", max_size="1MB")
    """
    settings = Settings.of(locals())
    if (group := processes.join()).rank:
        follow(group)
        sys.exit()
    started, folder, notes = time.monotonic(), Path(output), []

    def say(*more: str) -> None:
        for note in more:
            notes.append(note)
            if report:
                report(note)

    if settings.profile:
        profiles.find(settings.profile)
    with workspace.claimed(folder, force=force, resume=resume):
        levels = hierarchy or None
        described = {str(one): more for one, more in read_descriptions(labels, read).items()}
        rows = Dataset([], [], [], "The labels", [])
        if data or not described:
            rows = read_labelled(
                data or [], read, multi_label=multi_label, hierarchy=levels, training=not described
            )
        settings = replace(settings, hierarchy=hierarchy or rows.hierarchy)
        dev_rows = None
        if dev:
            dev_rows = read_labelled(
                dev,
                read,
                multi_label=multi_label,
                hierarchy=levels,
                remembered=rows.text_columns,
                remembered_labels=rows.label_columns,
            )
        if described:
            shown = ", ".join(list(described)[:8]) + (", …" if len(described) > 8 else "")
            say(f"{len(described)} labels are named: {shown}")
        say(*rows.notes, *(dev_rows.notes if dev_rows else ()))
        more, others = (read_more(one, read, rows.text_columns) for one in (unlabelled, off_topic))
        inputs = (
            [(one.texts, one.labels) for one in (rows, dev_rows) if one],
            described,
            more,
            others,
        )
        run = fit(
            rows,
            settings,
            dev=dev_rows,
            descriptions=described,
            unlabelled=more,
            off_topic=others,
            say=say,
            on_progress=on_progress,
            checkpoints=workspace.prepare(folder, settings, inputs, resume=resume),
            processes=group,
        )
        say(f"Trained in {time.monotonic() - started:.0f} s.")
        with workspace.finishing(folder) as draft:
            save(run, draft)
            if then:
                then(run, draft)
    return Trained(run, run.dev, notes)
