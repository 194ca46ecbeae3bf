"""The same messages, laid out as corpora and as other tools export them."""

import io
import json
import zipfile

from messages import COUNTS, ROWS, json_lines, lines, texts_of

CSV = lines("{text},{label}", "text,label\n")


def zipped(files, names_in=None):
    """With `names_in`, the names are in that encoding and not flagged, as Windows writes them."""
    content = io.BytesIO()
    raw = {name: name.encode(names_in) for name in files} if names_in else {}
    stand_ins = {name: chr(65 + n) * len(raw[name]) for n, name in enumerate(raw)}
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(stand_ins.get(name, name), text)
    packed = content.getvalue()
    for name, stand_in in stand_ins.items():
        packed = packed.replace(stand_in.encode(), raw[name])
    return packed


def task(text, *results, **fields):
    annotations = [{"result": [result], **fields} for result in results]
    return {"id": 1, "annotations": annotations, "data": {"text": text}}


def choice(*labels, kind="choices"):
    return {"from_name": "desk", "type": kind, "value": {kind: labels}}


def marked(text):
    return f"[{text[:2]}](place){text[2:4]}[{text[4:6]}]" + '{"entity": "thing"}' + text[6:]


def sections(heading, item):
    return "".join(
        heading.format(label) + "".join(item.format(marked(text)) for text in texts_of(label))
        for label in COUNTS
    )


CLASS_FILES = {f"{label}.txt": "\n".join(texts_of(label)) for label in COUNTS}
DOCUMENTS = {f"{label}/{n}.txt": text for n, (text, label) in enumerate(ROWS)}
LAYOUTS = {
    "label-first.txt": lines("{label} {text}"),
    "label-last.txt": lines("{text}  {label}", "text label\n"),
    "doccano.jsonl": json_lines(
        lambda text, label: {
            "text": text,
            "label": [label],
            "Comments": ["再看看"] * (len(text) % 2),
        }
    ),
    "inside.jsonl": json_lines(lambda text, label: {"data": {"text": text}, "label": label}),
    "studio.json": json.dumps([task(text, choice(label)) for text, label in ROWS]),
    "studio-min.json": json.dumps(
        [
            {"text": text, "id": n, "desk": label, "annotator": n % 2, "lead_time": n % 3}
            for n, (text, label) in enumerate(ROWS)
        ]
    ),
    "rasa.json": json.dumps(
        {
            "rasa_nlu_data": {
                "regex_features": [{"name": "room", "pattern": "[0-9]+"}],
                "common_examples": [{"text": t, "intent": i, "entities": []} for t, i in ROWS],
            }
        }
    ),
    "rasa.yml": 'version: "3.1"\nnlu:\n- synonym: 车库\n  examples: |\n    - 地库\n'
    + sections("- intent: {}\n  examples: |\n", "    - {}\n"),
    "rasa-listed.yml": "nlu:\n"
    + sections("- intent: {}\n  examples:\n", "  - text: |\n      {}\n"),
    "rasa.md": sections("## intent:{}\n", "- {} <!-- 注 -->\n") + "## synonym:车库\n- 地库\n",
    "one.zip": zipped({"d/a.csv": CSV, "d/README.md": "说明", "__MACOSX/d/._a.csv": "\0"}),
    "class-files.zip": zipped(CLASS_FILES),
    "class-folders.zip": zipped({f"语料/{name}": text for name, text in DOCUMENTS.items()}),
    "windows.zip": zipped(DOCUMENTS, names_in="gbk"),
}
