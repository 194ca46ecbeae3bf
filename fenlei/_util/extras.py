"""Which extra provides which optional library."""

_EXTRA_OF_MODULE = {
    "gensim": "word2vec",
    "jieba": "pinyin",
    "jinja2": "report",
    "matplotlib": "report",
    "onnx": "train,cpu",
    "onnxruntime": "cpu",
    "onnxscript": "train,cpu",
    "pyarrow": "ray",
    "pypinyin": "pinyin",
    "ray": "ray",
    "safetensors": "train,cpu",
    "scipy": "train,cpu",
    "sklearn": "train,cpu",
    "torch": "train,cpu",
    "transformers": "teacher",
}


def install_advice(error: BaseException | None) -> str | None:
    """The install command that mends `error`, if a missing extra caused it."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError):
            module = (error.name or "").partition(".")[0]
            if extra := _EXTRA_OF_MODULE.get(module):
                return (
                    f"{module} is not installed. "
                    f'In your copy of fenlei, run: pip install ".[{extra}]"'
                )
        error = error.__cause__
    return None
