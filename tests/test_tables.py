"""`data import`: tables as people save them."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import make_data, write_xlsa17
from zslbench import ZslbenchError
from zslbench.data.home import Kept
from zslbench.data.importing.class_table import read_class_table
from zslbench.data.importing.files.reading import open_file

CLEAN = "class,wings,legs,size\nblue whale,0,0,30.5\nsea gull,1,2,0.4\nzebra,0,4,2.25\nbat,1,2,0.1\n"
NAMES = ["blue whale", "sea gull", "zebra", "bat"]
VALUES = [[0, 0, 30.5], [1, 2, 0.4], [0, 4, 2.25], [1, 2, 0.1]]
FEATURES = np.random.default_rng(0).normal(size=(24, 5)).round(4).astype("float32")
LABELS = NAMES * 6
IMPORT = "data import mine --classes classes.csv --unseen zebra"


def each_line(change):
    return "".join(f"{change(line)}\n" for line in CLEAN.splitlines())


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Animals of the zoo\n\n" + CLEAN,
    "padded title": "Animals,,,\nMade by us,spring term,,\n,,,\n" + CLEAN,
    "a row of totals": CLEAN + "Total,2,8,33.25\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": each_line(lambda line: f",{line},,"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes": each_line(
        lambda line: ",".join(f'"{cell}"' for cell in line.replace(",", ";").replace(".", ",").split(";"))
    ),
    "letter case": CLEAN.upper(),
    "attributes named like keys": CLEAN.replace("wings,legs,size", "Label,Text,Image"),
    "numpy's comments": "# made today\n# " + CLEAN,
    "no header": CLEAN.partition("\n")[2],
    "another heading": CLEAN.replace("class", "Tierart"),
    "names last": each_line(lambda line: ",".join(line.split(",")[1:] + line.split(",")[:1])),
    "yes and no": CLEAN.replace("e,0", "e,no").replace("l,1", "l,Yes"),
    "notes": each_line(lambda line: line + (",notes" if "class" in line else ",checked")),
    "pandas": pd.DataFrame(VALUES, index=NAMES).to_csv(),
    "pandas with its index": pd.DataFrame(VALUES, columns=list("abc")).assign(name=NAMES).to_csv(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_class_table_as_people_save_it(workspace, form):
    (workspace / "t.csv").write_bytes(SAVED[form].encode())
    table = read_class_table(workspace / "t.csv")
    assert ([name.lower() for name in table.names], table.attributes.tolist()) == (NAMES, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.25", ""), "row 4, column 'size' is empty"),
        (CLEAN.replace("2.25", "big"), "row 4, column 'size' holds 'big'"),
        (CLEAN.replace("2.25", "NaN"), "row 4, column 'size' holds 'NaN'"),
        (CLEAN.replace("2.25", '"2,250"'), "decimals or thousands"),
        ("class;a\nx;1,200\ny;3\n", "decimals or thousands"),
        (CLEAN + "zebra,0,4,3\n", "repeats 'zebra'"),
        (each_line(lambda line: line + (",colour" if "class" in line else ",red")), "'colour' holds text"),
        ("0.5,2\n3,4\n", "no column of class names"),
        ("class,a\n", "header but no rows"),
        ("\n\n", "no table"),
        (CLEAN.encode() + b"\x81\x8d", "not text in UTF-8, UTF-16 or Windows-1252"),
        (CLEAN.replace("zebra", '"zebra'), "unclosed quote"),
    ],
)
def test_an_unclear_table_names_the_cause(workspace, content, message):
    (workspace / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ZslbenchError, match=message):
        read_class_table(workspace / "t.csv")


def test_a_workbook(workspace):
    book = openpyxl.Workbook()
    for row in [
        ["Animals"],
        [],
        [None, "Class", "a", "b", "c"],
        *([None, n, *v] for n, v in zip(NAMES, VALUES, strict=True)),
    ]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save("t.xlsx")
    assert read_class_table(workspace / "t.xlsx").attributes.tolist() == VALUES
    book["Empty"].append(["Read me"])
    book.save("t.xlsx")
    assert read_class_table(workspace / "t.xlsx").names == NAMES
    book["Empty"].append(["more", 1, 2, 3, 4])
    book.save("t.xlsx")
    with pytest.raises(ZslbenchError, match="Name one"):
        read_class_table(workspace / "t.xlsx")
    assert read_class_table(workspace / "t.xlsx#Sheet").names == NAMES


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda xml: xml[:-200], "cut off or damaged"),
        (lambda xml: xml.replace(b'<row r="4"', b'<row r="999999999"'), "more rows"),
    ],
)
def test_a_damaged_workbook(workspace, spoil, message):
    pd.DataFrame(VALUES, index=NAMES).to_excel("whole.xlsx")
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("t.xlsx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, spoil(whole.read(name)) if "sheet1" in name else whole.read(name))
    with pytest.raises(ZslbenchError, match=message):
        read_class_table(workspace / "t.xlsx")


@given(
    st.integers(0, 999),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    st.booleans(),
)
def test_numbers_survive_any_separator(tmp_path_factory, seed, marks, header):
    random = np.random.default_rng(seed)
    values = random.normal(size=(random.integers(2, 9), random.integers(3, 9))) * 10.0 ** random.integers(
        -9, 9
    )
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    pd.DataFrame(values).to_csv(path, sep=marks[0], decimal=marks[1], header=header, index=False)
    assert np.array_equal(open_file(path, print).sheet().numbers, values)


def npy_and_text(folder):
    np.save("x.npy", FEATURES)
    (folder / "y.txt").write_text("Animal\n" + "\n".join(name.title().replace(" ", "+") for name in LABELS))
    return "--features x.npy --labels y.txt"


def one_npz(folder):
    np.savez("x.npz", X=FEATURES.T, y=LABELS)
    return "--features x.npz"


def one_table(folder):
    pd.DataFrame(FEATURES).assign(Label=LABELS).to_csv("x.tsv", sep="\t")
    return "--features x.tsv"


def workbook(folder):
    pd.DataFrame(FEATURES).add_prefix("f").assign(animal=LABELS).to_excel("x.xlsx", index=False)
    return "--features x.xlsx"


def joined_by_file_name(folder):
    files = [f"{row}.jpg" for row in range(24)]
    pd.DataFrame(FEATURES).assign(file=files).to_csv("x.csv", index=False)
    pd.DataFrame({"file": files, "class": LABELS})[::-1].to_csv("y.csv", index=False)
    return "--features x.csv --labels y.csv"


def numbered(folder):
    np.savetxt("x.csv", FEATURES, delimiter=",")
    np.save("y.npy", np.array([4, 3, 2, 1] * 6, "uint8"))
    (folder / "names.txt").write_text("\n".join(NAMES[::-1]))
    return "--features x.csv --labels y.npy --class-names names.txt"


def numbered_in_the_table(folder):
    pd.DataFrame(FEATURES).add_prefix("f").assign(target=[0.0, 1, 2, 3] * 6).to_csv("x.csv", index=False)
    (folder / "names.txt").write_text("\n".join(NAMES))
    return "--features x.csv --class-names names.txt"


@pytest.fixture
def classes(workspace):
    (workspace / "classes.csv").write_text(CLEAN + "dodo,1,2,1\n")


@pytest.mark.usefixtures("classes")
@pytest.mark.parametrize(
    "write",
    [npy_and_text, one_npz, one_table, workbook, joined_by_file_name, numbered, numbered_in_the_table],
)
def test_every_form_imports_to_the_same_data(workspace, cli, write):
    assert "left out: dodo" in cli(f"{IMPORT} {write(workspace)}").stdout
    data = Kept("mine").load()
    assert np.array_equal(data.features, FEATURES)
    assert [data.class_names[label] for label in data.labels] == LABELS
    assert np.array_equal(data.semantics, np.float32(VALUES))
    assert (len(data.trainval), len(data.test_seen), data.test_unseen.tolist()) == (
        15,
        3,
        list(range(2, 24, 4)),
    )


@pytest.mark.usefixtures("classes")
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([*LABELS[:-1], "zebbra"], "'zebbra' (did you mean 'zebra'?)"),
        (LABELS[:-1], "23 labels for the 24 rows"),
        ([1, 2, 3, 4] * 6, "Give --class-names"),
        (np.array(LABELS, object), "pickled"),
    ],
)
def test_labels_that_do_not_fit(cli, labels, message):
    np.save("x.npy", FEATURES)
    np.save("y.npy", labels)
    assert message in cli(f"{IMPORT} --features x.npy --labels y.npy", code=1).stderr
    assert "mine" not in cli("data list").stdout.split()


@pytest.mark.usefixtures("classes")
def test_a_name_never_silently_comes_to_mean_other_data(workspace, cli):
    line = f"{IMPORT} {one_npz(workspace)}"
    cli(line)
    first = Kept("mine").load().digest
    cli(line)
    assert "--replace" in cli(f"{line} --seed 1", code=1).stderr
    assert Kept("mine").load().digest == first
    cli(f"{line} --seed 1 --replace")
    assert Kept("MINE").load().digest != first
    assert "cannot name" in cli(line.replace("mine", "../out"), code=1).stderr
    assert "an installed data set" in cli(line.replace("mine", "glyphs"), code=1).stderr


@pytest.mark.usefixtures("classes")
def test_the_labels_must_not_be_among_the_features(workspace, cli):
    options = numbered(workspace)
    np.savetxt("x.csv", np.c_[FEATURES, np.load("y.npy")], delimiter=",")
    assert "the column 6 is the label itself" in cli(f"{IMPORT} {options}", code=1).stderr


def test_awas_annotation_files_as_published(workspace, cli):
    (awa := workspace / "awa").mkdir()
    (awa / "classes.txt").write_text(
        "".join(f"{i + 1:6}\t{n.replace(' ', '+')}\n" for i, n in enumerate(NAMES))
    )
    (awa / "predicates.txt").write_text("     1\twings\n     2\tlegs\n     3\tsize\n")
    (awa / "predicate-matrix-continuous.txt").write_text("  -1.00   0.00  30.50\n   1.00   2.00   0.40\n" * 2)
    (awa / "testclasses.txt").write_text("sea+gull\nbat\n")
    cli(f"data import mine {one_npz(workspace)} --classes awa --unseen awa/testclasses.txt")
    data = Kept("mine").load()
    assert (data.semantics[0].tolist(), data.attribute_names) == ([-1, 0, 30.5], ["wings", "legs", "size"])
    assert set(data.labels[data.test_unseen]) == {1, 3}
    assert "AwA uses for 'unknown'" in cli("data check mine").stdout


def test_cubs_table_is_joined_by_name_and_not_by_its_numbering(workspace, cli):
    official = [f"{number + 1:03}.Bird_{chr(65 + number)}" for number in range(21)]
    order = np.random.default_rng(0).permutation(21)
    write_xlsa17(workspace / "birds", make_data(), allclasses_names=np.array(official, object)[order, None])
    (cub := workspace / "CUB_200_2011" / "attributes").mkdir(parents=True)
    (cub.parent / "classes.txt").write_text("".join(f"{i + 1} {name}\n" for i, name in enumerate(official)))
    np.savetxt(cub / "class_attribute_labels_continuous.txt", np.arange(42).reshape(21, 2) / 2, fmt="%.1f")
    cli("data add birds --name added")
    for source in ("birds", "added"):
        cli(f"data import mine --features {source} --classes CUB_200_2011")
    data = Kept("mine").load()
    assert data.semantics[:, 0].tolist() == order.tolist()
    assert np.array_equal(data.test_unseen, make_data().test_unseen)
