import os
import tracemalloc
from pathlib import Path

import pytest

from fenlei.data import corpus, read_labelled
from fenlei.errors import DataError, InputError, OutputError
from fenlei_cli.commands.corpus import sogou, split

BODY = "这是一篇足够长的文章，它的字数超过了二十个字。"


def document(host, body, title="标题"):
    return (
        f"<doc>\n<url>http://{host}/a?b=1&c=2</url>\n<docno>1</docno>\n"
        f"<contenttitle>{title}</contenttitle>\n<content>{body}</content>\n</doc>\n"
    ).encode("gb18030")


def rows_of(path):
    data = read_labelled(path)
    return [(text, label) for text, (label,) in zip(data.texts, data.labels, strict=True)]


@pytest.fixture
def dump(tmp_path):
    def write(*documents):
        (tmp_path / "新闻.dat").write_bytes(b"".join(documents))
        return tmp_path / "新闻.dat"

    return write


def test_articles_are_labelled_cleaned_and_thinned(dump, tmp_path, run_cli):
    path = dump(
        document("sports.sohu.com", f'{BODY}\ue40cA&B&copy=1 &amp; 1<2\t"𠮷', title="=1+1"),
        document("AUTO.sina.com.cn:80", BODY),
        document("auto.sohu.com", BODY, title="转载"),
        document("it.sohu.com", "太短"),
        document("news.sohu.com", BODY + "1"),
        document("it.sohu.com", BODY + "@").replace(b"@", b"\xd6"),  # half a character
        b"<doc>\n<url>http://it.sohu.com/</url>\n<content>cut off",
    )
    done = run_cli("corpus", "sogou", path, "-o", tmp_path / "out")
    assert rows_of(tmp_path / "out" / "train.tsv") == [
        (f'=1+1 {BODY} A&B&copy=1 & 1<2 "𠮷', "sports"),
        (f"标题 {BODY}", "automobile"),
        (f"标题 {BODY}\ufffd", "technology"),
    ]
    assert done.stderr.count("Left out 1 texts") == 3
    assert "\n=" not in (tmp_path / "out" / "train.tsv").read_text("utf-8")


@pytest.mark.parametrize("encoding", ["gb18030", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("copies", [1, 1000])
def test_a_dump_that_was_converted_gives_the_same_articles(dump, encoding, copies):
    content = (document("it.sohu.com", BODY) * copies).decode("gb18030").encode(encoding)
    assert list(corpus.read_dump(dump(content))) == [("it.sohu.com", "标题", BODY)] * copies


def test_the_most_exact_host_wins():
    hosts = {"sohu.com": "portal", "it.sohu.com": "technology", "auto": "cars"}
    given = ["club.it.sohu.com", "auto.sohu.com", "auto.qq.com", "notsohu.com", ""]
    expected = ["technology", "portal", "cars", None, None]
    assert [corpus.label_of(host, hosts) for host in given] == expected


def test_users_replace_the_hosts(dump, tmp_path):
    path, hosts = dump(document("news.sohu.com", BODY)), tmp_path / "hosts.json"
    with pytest.raises(DataError, match="1 from a host with no label"):
        sogou([path], output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    hosts.write_text('["news"]', "utf-8")
    with pytest.raises(InputError, match="JSON object"):
        sogou([path], output=tmp_path / "out", hosts=hosts)
    hosts.write_text('{"News.sohu.com": "新闻"}', "utf-8")
    sogou([path], output=tmp_path / "out", hosts=hosts)
    assert rows_of(tmp_path / "out" / "train.tsv") == [(f"标题 {BODY}", "新闻")]


def test_memory_does_not_grow_with_the_dump(dump, tmp_path):
    path = dump(*(document("it.sohu.com", f"{BODY * 10}{n}") for n in range(10_000)))
    tracemalloc.start()
    sogou([path], output=tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert len(rows_of(tmp_path / "out" / "test.tsv")) == 1000


@pytest.mark.parametrize("size", [100, 5_000_000])
def test_another_kind_of_file_is_refused(dump, tmp_path, size):
    with pytest.raises(DataError, match="doc>"):
        sogou([dump(b"x" * size)], output=tmp_path / "out")


def test_each_class_is_split_eight_to_one_to_one(write_tsv, tmp_path):
    texts = [f"第{n}条" for n in range(120)]
    path = write_tsv([*texts, texts[0]], ["甲"] * 100 + ["乙"] * 20 + ["甲"])
    split([path], output=tmp_path)
    parts = [rows_of(part) for part in corpus.part_paths(tmp_path)]
    assert [[label for _, label in part].count("乙") for part in parts] == [16, 2, 2]
    assert sorted(text for part in parts for text, _ in part) == sorted(texts)
    with pytest.raises(OutputError, match="force=True"):
        split([path], output=tmp_path)
    with pytest.raises(OutputError, match="replace the input"):
        split([tmp_path / "train.tsv"], output=tmp_path, force=True)
    with pytest.raises(InputError, match="--ratio"):
        split([path], output=tmp_path, ratio="0:1:1", force=True)


@pytest.mark.skipif("FENLEI_DATA" not in os.environ, reason="needs the public data")
def test_a_real_dump():
    path = Path(os.environ["FENLEI_DATA"], "sogou-dump", "news_tensite_xml.smarty.dat")
    articles = list(corpus.read_dump(path))
    assert len(articles) == 200
    assert sum(article.host == "biz.cn.yahoo.com" for article in articles) == 61
