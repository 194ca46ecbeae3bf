"""`fenlei demo`: the whole path, from a labelled file to gRPC answers, with no network."""

import statistics
import tempfile
import timeit
from contextlib import closing
from pathlib import Path

import fenlei
import fenlei_export
import fenlei_train
from fenlei_cli.terminal import ProgressBar, print_table, results

MESSAGES = [
    "我们整栋楼突然没电了，电梯也停了",
    "上个月的电费怎么比平时多了一倍",
    "抢修师傅冒着大雨来，真是辛苦了",
    "打了三次电话都没人管，态度还很差",
    "希望停电前能提前一天发短信",
    "新買的房子，電表怎麼過戶？",
]


def demo() -> None:
    """Train on the bundled sample, export, serve, call the server and time it."""
    exporter = fenlei_export.export
    from fenlei_serve import Server

    results.print(
        "Training on the bundled sample: messages to an electric utility, model-written and "
        "model-labelled. It shows the steps, and says nothing of accuracy on real data."
    )
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "utility")
        with closing(ProgressBar()) as bar:
            fenlei_train.train(fenlei_train.SAMPLE, run, on_progress=bar)
        exported = exporter(run)
        results.print(f"Exported one file of {exported.size / 1e6:.1f} MB.")
        with Server([exported.path], port=0) as server, fenlei.Client(server.address) as client:
            results.print(f"Serving it over gRPC on {server.address}.\n")
            answers = zip(client.predict(MESSAGES), client.predict_proba(MESSAGES), strict=True)
            print_table(
                ["label", "score", "text"],
                (
                    [label, f"{scores.max():.2f}", text]
                    for text, (label, scores) in zip(MESSAGES, answers, strict=True)
                ),
            )
            many = MESSAGES * 50
            alone, in_bulk = _seconds_a_call(client, MESSAGES[:1]), _seconds_a_call(client, many)
    results.print(
        f"\nOne text a call: {alone * 1e3:.2f} ms (median). "
        f"{len(many)} texts a call: {len(many) / in_bulk:,.0f} texts/s.\n"
        "With your own data: fenlei train data.tsv -o run && fenlei serve run/model.onnx"
    )


def _seconds_a_call(client: "fenlei.Client", texts: list[str]) -> float:
    return statistics.median(timeit.repeat(lambda: client.predict(texts), number=1, repeat=500))
