import bz2
import gzip
import lzma

import jax
import numpy as np
import pytest
from helpers import DATASETS, benchopt_run

import bilevel_bench as bb
from benchmark_utils.libsvm_data import fetch
from benchmark_utils.tasks.models.features import Dense, Sparse

RNG = np.random.default_rng(0)
ROWS = np.round(RNG.standard_normal((30, 12)), 3) * (RNG.random((30, 12)) < 0.2)
ROWS[0, [0, -1]] = 1
CLASSES = RNG.integers(2, size=30)


def text(rows=ROWS, labels=("-1", "1"), base=1, classes=CLASSES):
    return "".join(
        " ".join([labels[label], *(f"{j + base}:{v}" for j, v in enumerate(row) if v)]) + "\n"
        for row, label in zip(rows, classes, strict=False)
    )


def reordered(content, numbers):
    rows = [line.split() for line in content.splitlines()]
    rows = [[row[0], *row[:0:-1]] if k in numbers else row for k, row in enumerate(rows)]
    assert "".join(" ".join(row) + "\n" for row in rows) != content
    return "".join(" ".join(row) + "\n" for row in rows)


@pytest.fixture
def load(tmp_path):
    def load(content, file="train.txt", validation=None, **parameters):
        for name, data, key in (
            (file, content, "path"),
            ("held_out.txt", validation, "validation_path"),
        ):
            if data is not None:
                (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
                parameters[key] = str(tmp_path / name)
        return DATASETS["libsvm"].get_instance(**parameters).get_data()

    return load


def test_the_rows_and_labels_arrive_whole(load):
    outer = load(text(), validation=text())["task"].problem.outer
    z = np.arange(12.0)
    expected = np.logaddexp(0, (1 - 2 * CLASSES) * (ROWS @ z)).mean()
    assert outer.value(z, None) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "file"),
    [
        (text(labels=("0", "1")), "a.txt"),
        (text(labels=("1", "2")), "a.txt"),
        (text(labels=("2", "4")), "a.txt"),
        (text(labels=("-1.0", "+1")), "a.txt"),
        (text(base=0), "a.txt"),
        (text().replace("\n", "\r\n"), "a.txt"),
        (text().replace("\n", "\r"), "a.txt"),
        (text().replace(" ", "\t").rstrip(), "a.txt"),
        ("# a title\n\n" + text().replace("\n", "  # a remark\n\n"), "a.txt"),
        ("\ufeff" + text(), "a.txt"),
        ("# café\n".encode("latin-1") + text().encode(), "a.txt"),
        (gzip.compress(text().encode()), "a.gz"),
        (bz2.compress(text().encode()), "a.BZ2"),
        (lzma.compress(text().encode()), "a.txt.xz"),
        (reordered(text(), [6]), "a.txt"),
        (reordered(text(), range(30)).replace("\n", " # a:b\r\n"), "a.txt"),
    ],
    ids=lambda value: "" if len(value) > 9 else value,
)
def test_a_file_as_people_save_it_gives_the_clean_files_task(content, file, load):
    assert load(content, file)["task"].digest == load(text())["task"].digest


@pytest.mark.parametrize("base", [0, 1])
def test_a_validation_file_may_omit_the_first_and_last_features(base, load):
    narrow = ROWS * (np.arange(12) < 9) * (np.arange(12) > 0)
    outer = load(text(base=base), validation=text(narrow, base=base))["task"].problem.outer
    z = np.arange(12.0)
    assert outer.value(z, None) == pytest.approx(
        np.logaddexp(0, (1 - 2 * CLASSES) * (narrow @ z)).mean()
    )


def test_the_model_follows_the_labels_and_the_storage_the_density(load):
    three = load(text(labels="123", classes=np.arange(30) % 3), task="cleaning")["task"].problem
    assert three.inner_var0.shape == (3, 12)
    for rows, reader in ((ROWS, Sparse), (ROWS + 5, Dense)):
        problem = load(text(rows))["task"].problem
        assert problem.inner_var0.shape == (12,)
        assert isinstance(problem.inner.loss.args[0].args[0], reader)


def test_sparse_data_stays_sparse_whatever_the_longest_row(load):
    long_row = "1 " + " ".join(f"{j}:1" for j in range(1, 20_001)) + "\n"
    problem = load(long_row + "0 7:1\n1 9:1\n" * 2000)["task"].problem
    assert sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(problem)) < 1e6


@pytest.mark.parametrize(
    ("content", "file", "cause"),
    [
        ("", "a.txt", "is empty"),
        ("# only a remark\n", "a.txt", "is empty"),
        (text(labels=("1", "1")), "a.txt", "a single class"),
        (text(labels=("0.25", "1.5")), "a.txt", "real-valued targets"),
        (text(labels=[str(7 * i) for i in range(30)], classes=range(30)), "a.txt", "real-valued"),
        (text() + "1 3:nan\n", "a.txt", "NaN or infinite feature in data row 31"),
        (text() + "nan 3:1\n", "a.txt", "NaN or infinite label in data row 31"),
        ("label,a,b\n1,0.5,2\n", "a.csv", "cannot be read as a LIBSVM file"),
        ("10 4 2\n" + text(), "a.txt", "line 1 has '4' where index:value is expected"),
        ("30\n" + text(), "a.txt", "begins with 30 alone"),
        ("# a\n\n1 1:2\n-1 2:1 3: 4:-1\n", "a.txt", "line 4 has no value for index 3"),
        (text() + "1 3:0,5\n", "a.txt", "line 31 has the value '0,5', which is not a number"),
        (text() + "1 3:1 2:1 3:1\n", "a.txt", "line 31 has index 3 twice"),
        (text() + "spam 3:1\n", "a.txt", "line 31 begins with 'spam'"),
        (text(), "a.xz", "cannot be read"),
        ("1 99999999999:1\n", "a.txt", "cannot be read"),
        (text().encode("utf-16"), "a.txt", "cannot be read"),
        (gzip.compress(text().encode())[:-20], "a.gz", "cannot be read"),
        (text(), "a.bz2", "cannot be read"),
        ("1 1:1\n0 1:2\n", "a.txt", "too few rows"),
    ],
    ids=lambda value: "" if len(value) > 40 else value,
)
def test_a_bad_file_is_named_with_its_cause(content, file, cause, load):
    failure = load(content, file)["failure"]
    assert file in failure
    assert cause in failure


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"content": None}, "give either a name"),
        ({"content": text(), "name": "a1a"}, "give either a name"),
        ({"content": None, "path": "nowhere.txt"}, "nowhere.txt cannot be read"),
        ({"content": None, "name": "rcv1"}, "no libsvmdata set 'rcv1'. Did you mean rcv1.binary"),
        ({"content": None, "name": "housing"}, "housing is a regression set"),
        ({"content": text(), "validation": text(labels="01")}, "held_out.txt has the label 0"),
        (
            {"content": text(), "validation": text(base=0)},
            "held_out.txt seems to count features from 0",
        ),
        ({"content": text() + "1 2000000000:1\n"}, "2,000,000,000 features"),
    ],
)
def test_a_bad_request_is_explained(arguments, message, load):
    assert message in load(**arguments)["failure"]


def test_a_set_is_loaded_by_name(load, real_task):
    real_task("ijcnn1")
    problem = load(None, name="ijcnn1")["task"].problem
    assert (problem.inner.n_samples, problem.inner_var0.shape) == (31_994, (22,))


def test_files_that_may_count_differently_are_refused_unless_told(load):
    narrow = (ROWS + 5) * (np.arange(12) < 11)
    files = {"content": text(ROWS + 5, base=0), "validation": text(narrow, base=1)}
    assert "zero_based=True" in load(**files)["failure"]
    assert load(**files, zero_based=True)["task"].problem.inner_var0.shape == (12,)


@pytest.mark.parametrize("path", ["fold=1/train.txt", "a=b=c.txt"])
def test_a_path_that_benchopt_mangles_gets_a_form_that_works(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fold=1").mkdir()
    (tmp_path / path).write_text(text())
    with pytest.raises(bb.InputError, match="YAML") as refusal:
        bb.load_task(f"libsvm[path='{path}']")
    (tmp_path / "config.yml").write_text(str(refusal.value).partition("instead, as ")[2])
    results = benchopt_run("--config", "config.yml", "-s", "SOBA", "-n", 1)
    assert set(results.p_dataset_path) == {path}


@pytest.mark.parametrize(
    ("name", "file", "width"),
    [
        ("w3a", "w3a", 300),
        ("w6a_test", "w6a.t", 300),
        ("w8a", "w8a", 300),
        ("usps", "usps.bz2", 256),
    ],
)
def test_a_set_by_name_is_that_set(name, file, width, tmp_path, monkeypatch):
    from libsvmdata import abstraction, libsvm
    from libsvmdata.core import ALL_DATASETS

    def download(url, target, **_):
        urls.append(url)
        rows = b"1 1:1 256:1\n2 2:1\n"
        target.write_bytes(bz2.compress(rows) if url.endswith(".bz2") else rows)

    urls = []
    monkeypatch.setattr(abstraction, "download", download)
    monkeypatch.setattr(libsvm, "LIBSVM_DATA_HOME", tmp_path)
    monkeypatch.setattr(ALL_DATASETS[name], "dataset_dir", tmp_path)
    if name == "w3a":  # What libsvmdata itself would have cached under this name.
        np.save(tmp_path / "w3a_X", np.ones((7, 300))), np.save(tmp_path / "w3a_y", np.ones(7))
    assert fetch(name).features.shape == fetch(name).features.shape == (2, width)
    assert [url.rpartition("/")[2] for url in urls] == [file]
