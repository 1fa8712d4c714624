import gzip
import io
from functools import partial

import numpy as np
import pandas as pd
import pytest

from topspark import data as topspark_data
from topspark.data import load_samples
from topspark.errors import TopSparkError

# On one scale, the bytes show what was parsed.
load_dataset = partial(topspark_data.load_dataset, coding="shared")

ROWS = ["0.5,1,0,cat", "1,0.25,0.75,dog"] * 5
CLEAN = "a,b,c,label\n" + "".join(f"{row}\n" for row in ROWS)
BYTES = [[128, 255, 0], [255, 64, 191]] * 5
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def with_first_column(name, cell="{}"):
    rows = [f"{cell.format(i)},{row}\n" for i, row in enumerate(ROWS)]
    return f"{name},a,b,c,label\n" + "".join(rows)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


FORMS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": "".join(f'"{row}"\n' for row in EUROPEAN.split()).replace(";", '","'),
    "spaces": CLEAN.replace(",", ", "),
    "only spaces": CLEAN.replace(",", "  ").replace("\n", " \n "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "savetxt with commas": "# " + CLEAN,
    "old Mac": CLEAN.replace("\n", "\r"),
    "class": CLEAN.replace("label", "Class"),
    "target": CLEAN.replace("label", "target"),
    "y": CLEAN.replace("label", "y"),
    "late padding": CLEAN[:-1] + ",,,\n",
    "upper case": CLEAN.replace("a,b,c,label", "A,B,C,LABEL"),
    "padding": CLEAN.replace("\n", ",,\n"),
    "pandas index": with_first_column(""),
    "saved pandas index": with_first_column("Unnamed: 0"),
    "id": with_first_column("ImageId"),
    "file names": with_first_column("file", "{}.png"),
    "blank rows": CLEAN.replace("dog\n", "dog\n,,,\n\n , ,, \n"),
    "spaces before quotes": CLEAN.replace(",cat", ', "cat"'),
    "title": "Pets, measured in 2024\n\n" + CLEAN,
    "all at once": ("\ufeffPets, 2024;;;\n;;;\n" + EUROPEAN + ";;;\n\n").replace("\n", "\r\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(saved, form):
    path = saved(FORMS[form])
    info = load_dataset(path).info
    split, _ = load_samples(path, info, all_rows=True)
    assert (split.images.tolist(), split.labels.tolist()) == (BYTES, [0, 1] * 5)
    assert (info.classes, info.columns, info.scale) == (("cat", "dog"), ("a", "b", "c"), 1)


def test_a_column_left_out_is_reported(saved):
    assert "'id'" in load_dataset(saved(with_first_column("id"))).notes[0]


@pytest.mark.parametrize(
    ("cat", "dog", "classes"),
    [
        ("007", "7", ("007", "7")),
        ("NA", "None", ("NA", "None")),
        ("10", "-2", (-2, 10)),
        ("1.0", "1.000e+01", (1, 10)),
        ("1.5", "1.50", ("1.5", "1.50")),
        ("cafe\u0301", '"a, b"', ("a, b", "caf\xe9")),
    ],
)
def test_labels_stay_as_typed_unless_all_are_whole_numbers(saved, cat, dog, classes):
    text = CLEAN.replace("cat", cat).replace("dog", dog)
    assert load_dataset(saved(text)).info.classes == classes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,1,cat\n", "line 12 has 3 cells, but the table has 4"),
        (CLEAN + "\n1,1,1,1,cat\n", "line 13 has 5 cells"),
        (CLEAN + "1,inf,1,cat\n", "line 12, column 'b' is infinite"),
        ("label,a,b\n" + "x,1,2\ny,2,1\n" * 40 + "x,1\n", "line 82 has 2 cells"),
        (CLEAN + f"{ROWS[0]}\n" * 60 + "1,1,1,cat,,,7\n", "line 72 has 7 cells"),
        (CLEAN + f"{ROWS[0]}\n" * 60 + "1,x,1,cat\n", "line 72, column 'b' holds 'x'"),
        (CLEAN.replace("0.5", "50 %"), "line 2, column 'a' holds '50 %'"),
        (CLEAN.replace("a,b,c,label", "a,b,class,target"), "both `class` and `target`"),
        (CLEAN.replace("a,b,c,label", "x,b,c,y"), "no column named 'label'"),
        ("\x89PNG\0\0", "not a kind of file"),
        (CLEAN + "1,,1,cat\n", "line 12, column 'b' is NaN or empty"),
        (CLEAN + "1,x,1,cat\n", "line 12, column 'b' holds 'x'"),
        (CLEAN + "1,1,1,\n", "line 12 has no label"),
        (CLEAN + '1,1,1,"cat\n', "line 12.*quotation marks"),
        (CLEAN.replace("cat", '"cat', 2), "line 2.*quotation marks"),
        (CLEAN + "7.5,6.25,3.75,Total\n", "line 12 is the total"),
        (EUROPEAN + "1.234;1;1;cat\n", "line 12, column 'a' holds '1.234', but"),
        ('a,b,label\n"1,234",1,x\n5,1,y\n', "'1,234', which may be decimals or thousands"),
        (with_first_column("number"), "column 'number' only counts the rows"),
        (CLEAN.replace("label", "kind"), "no column named 'label'.*--label-column NAME"),
        (CLEAN.replace("a,b", "Label,b"), "2 columns named 'label'"),
        ("a,b,label\n", "no samples"),
        ("\n", "is empty"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_mistake_is_named_with_its_place(saved, text, message):
    with pytest.raises(TopSparkError, match=message):
        load_dataset(saved(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_excel_s_encodings_are_read(saved, encoding):
    text = CLEAN + f"{ROWS[0]}\n" * 20_000 + "1,1,1,café €\n"
    info = load_dataset(saved(text, encoding)).info
    assert (info.classes, info.columns) == (("café €", "cat", "dog"), ("a", "b", "c"))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".csv.gz", ".data"])
def test_other_files_give_the_clean_result(tmp_path, suffix):
    path, text = tmp_path / f"data{suffix}", with_first_column("id", "00{}").replace("cat", "007")
    frame = pd.read_csv(io.StringIO(text), dtype={"id": str})
    writers = {".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    if suffix in writers:
        writers[suffix](path)
    else:
        path.write_bytes(gzip.compress(text.encode()) if suffix == ".csv.gz" else text.encode())
    info = load_dataset(path).info
    split, _ = load_samples(path, info, all_rows=True)
    assert (split.images.tolist(), info.classes, split.names[7]) == (BYTES, ("007", "dog"), "007")
    if suffix != ".data":
        path.write_bytes(path.read_bytes()[:40])
        with pytest.raises(TopSparkError, match="truncated or damaged"):
            load_dataset(path)


@pytest.mark.parametrize("names", [("train.csv", "test.csv"), ("pets.tra", "pets.tes")])
def test_a_folder_holds_a_training_and_a_test_file(tmp_path, names):
    (tmp_path / names[0]).write_text(CLEAN)
    (tmp_path / names[1]).write_text("label,c,b,a\ndog,0,1,0.5\n")
    (tmp_path / "sample_submission.csv").write_text("id,label\n")
    data = load_dataset(tmp_path)
    assert (data.train.images.tolist(), data.test.images.tolist()) == (BYTES, BYTES[:1])


def test_a_number_that_is_both_a_name_and_a_position_is_refused(saved):
    path = saved("0,1,2,3\n" + "cat,7,1,0\ndog,8,0,1\n" * 5)
    with pytest.raises(TopSparkError, match="name:1 or --label-column name:0"):
        load_dataset(path, label_column="1")
    assert load_dataset(path, label_column="name:0").info.classes == ("cat", "dog")


def test_numbers_as_column_names_are_matched_by_name(saved):
    info = load_dataset(saved(CLEAN.replace("a,b,c", "400,410,420"))).info
    for text in ("420,400,410\n0,0.5,1\n", "id,400,410,420\n9,0.5,1,0\n"):
        assert load_samples(saved(text), info)[0].images.tolist() == BYTES[:1]


@pytest.mark.parametrize(
    ("header", "column"), [("a,b,c,Kind\n", "kind"), ("", "4"), ("0,1,2,3\n", "3")]
)
def test_the_label_column_is_chosen_once(saved, header, column):
    path = saved(header + "\n".join(ROWS))
    data = load_dataset(path, label_column=column)
    split, _ = load_samples(path, data.info, all_rows=True)
    assert (split.images.tolist(), split.labels.tolist()) == (BYTES, [0, 1] * 5)


def test_columns_are_matched_by_name_or_else_by_position(saved):
    info = load_dataset(saved(CLEAN)).info
    for text in (
        "c,a,b\n0,0.5,1\n",
        "0.5,1,0\n",
        "2024 data\na,b,c\n0.5,1,0\n",
        "a,b,c,label\n0.5,1,0,\n",
    ):
        split, _ = load_samples(saved(text), info)
        assert (split.images.tolist(), split.labels) == (BYTES[:1], None)
        assert split.images.flags.c_contiguous
    with pytest.raises(TopSparkError, match="lacks 'c' and adds 'd'"):
        load_samples(saved("a,b,d\n1,1,1\n"), info)
    with pytest.raises(TopSparkError, match="line 2 has 3 cells"):
        load_samples(saved("1\n1,1,1\n1,0,1\n"), info)


def test_a_wide_table_equals_its_array(saved):
    values = np.random.default_rng(1).integers(0, 256, (60, 784))
    lines = [";".join(["label", *map(str, range(784))])]
    lines += [";".join([str(row[0] % 2), *(f"{v / 255:.6f}" for v in row)]) for row in values]
    data = topspark_data.load_dataset(saved("\n".join(lines).replace(".", ",")))
    assert np.array_equal(data.test.images, values[data.test.rows])
