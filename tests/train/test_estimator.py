import pickle

import numpy as np
import pandas
import polars
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils import estimator_checks

import fenlei
from fenlei.errors import InputError, OutputError
from fenlei_train import TextClassifier

TEXTS = ["好吃", "很香", "真棒", "难吃", "太差", "糟糕"]


@pytest.fixture(scope="module")
def rows(sample):
    return sample.texts, [label for (label,) in sample.labels]


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        (list, [10, 2]),
        (np.array, [True, False]),
        (pandas.Series, ["好评", "差评"]),
        (polars.Series, [1.0, -1.0]),
    ],
)
def test_labels_come_back_as_they_came(column, labels):
    given = column([labels[0]] * 3 + [labels[1]] * 3)
    model = TextClassifier(preset="fast").fit(column(TEXTS), given)
    found = model.predict(column(TEXTS)).tolist()
    assert found == list(given) and type(found[0]) is type(labels[0])
    assert model.classes_.tolist() == sorted(labels)
    assert model.classes_[model.predict_proba(TEXTS).argmax(1)].tolist() == found
    assert model.predict(["好吃", " "]).tolist() == [labels[0], None]
    assert model.score([*TEXTS[:3], ""], given[:4]) == 0.75


@pytest.mark.parametrize("options", [{"threshold": 0.6}, {"arch": "text-cnn"}])
def test_it_writes_nothing_and_predicts_what_its_file_does(rows, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    model = TextClassifier(epochs=2, **options).fit(rows[0][:900], rows[1][:900])
    assert not list(tmp_path.iterdir())
    model.save("model.onnx")
    saved, unseen = fenlei.load("model.onnx"), rows[0][900:]
    assert model.predict(unseen).tolist() == saved.predict(unseen)
    np.testing.assert_allclose(model.predict_proba(unseen), saved.predict_proba(unseen), atol=1e-5)
    assert pickle.loads(pickle.dumps(model)).predict(unseen).tolist() == saved.predict(unseen)
    with pytest.raises(OutputError, match="force=True"):
        model.save("model.onnx")


def test_it_works_in_scikit_learns_tools(rows):
    model = TextClassifier(preset="fast")
    assert cross_val_score(model, *rows, cv=2).mean() > 0.8
    pipeline = make_pipeline(ColumnTransformer([("text", "passthrough", ["text"])]), model)
    search = GridSearchCV(pipeline, {"textclassifier__threshold": [1.0, None]}, cv=2)
    search.fit(pandas.DataFrame({"id": range(len(rows[0])), "text": rows[0]}), rows[1])
    assert search.best_params_ == {"textclassifier__threshold": None}


def test_several_labels_come_as_lists_or_as_a_matrix():
    texts = [f"{a}{b}{n}" for a in ("停电", "") for b in ("电费", "") for n in range(10)]
    labels = [[name for name in ("停电", "电费") if name in one] for one in texts]
    model = TextClassifier(preset="fast", multi_label=True)
    assert model.fit(texts, labels).predict(["停电，电费", "电费"]) == [["停电", "电费"], ["电费"]]
    matrix = MultiLabelBinarizer().fit_transform(labels)
    assert model.fit(texts, matrix).predict(["电费"]).tolist() == [[0, 1]]
    assert model.score(texts, matrix) == 1


@pytest.mark.parametrize(
    ("texts", "labels", "options", "message"),
    [
        (TEXTS, [1, 0], {}, "6 texts, but 2 labels"),
        (["好", float("nan")], [1, 0], {}, "Text 1 is a float"),
        (["好", "差"], ["a", None], {}, "label is missing"),
        (pandas.DataFrame({"a": ["好"], "b": ["差"]}), [1], {}, "list of texts"),
        (["好", "差"], [1, 0], {"max_size": "large"}, "^max_size takes"),
    ],
)
def test_bad_input_is_named(texts, labels, options, message):
    with pytest.raises(InputError, match=message):
        TextClassifier(**options).fit(texts, labels)
    with pytest.raises(NotFittedError):
        TextClassifier().predict(TEXTS)


# The others fit on tables of numbers.
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
        "check_mixin_order",
    ],
)
def test_scikit_learns_checks(check):
    getattr(estimator_checks, check)("TextClassifier", TextClassifier())
