import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from onh_toolkit import OnhError
from onh_toolkit.io import limits

CLEAN = """id,file,eye,patient,label,age,Site
007,é.npy,OD,01,normal,61.5,Zürich
008,b.npy,OS,01,glaucoma,70,Graz
010,c.npy,OS,02,,,Graz
"""
EUROPEAN = CLEAN.replace(",", ";").replace("61.5", "61,5")
FORMS = {
    "semicolons": (EUROPEAN, "utf-8"),
    "byte-order mark": (EUROPEAN, "utf-8-sig"),
    "windows": (EUROPEAN.replace("\n", "\r\n"), "cp1252"),
    "unicode text": (EUROPEAN.replace(";", "\t"), "utf-16"),
    "title": ("sep=;\nEye study, by patient, age;;;;;;\n\n" + EUROPEAN, "utf-8"),
    "empty rows": (EUROPEAN.replace("\n", "\n;;;;;;\n\n"), "utf-8"),
    "empty columns": (CLEAN.replace("\n", ",,\n"), "utf-8"),
    "spaces": (CLEAN.replace(",", " , "), "utf-8"),
    "quotes": (CLEAN.replace("61.5", '"61,5"').replace("007", '"007"'), "utf-8"),
    "headings": (CLEAN.replace("eye,patient,label,age", "SIDE,Patient ID,Diagnosis,Age"), "utf-8"),
    "values": (CLEAN.replace("OD,01,normal", "Right,01,HEALTHY").replace("OS", "l"), "utf-8"),
    "R": (CLEAN.replace("02,,", "02,NA,NA").replace("normal", "0.0"), "utf-8"),
    "two exports joined": (CLEAN.replace("010", CLEAN.splitlines()[0] + "\n010"), "utf-8"),
}


def test_a_clean_table(study):
    expected = {
        "file": ["é.npy", "b.npy", "c.npy"],
        "eye": ["OD", "OS", "OS"],
        "patient": ["01", "01", "02"],
        "label": [0, 1, -1],
        "age": [61.5, 70, np.nan],
        "Site": ["Zürich", "Graz", "Graz"],
    }
    expected = pd.DataFrame(expected, pd.Index(["007", "008", "010"], name="id"))
    pd.testing.assert_frame_equal(study(CLEAN).table, expected)


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_clinics_save_it(study, form):
    text, encoding = FORMS[form]
    pd.testing.assert_frame_equal(study(text, encoding=encoding).table, study(CLEAN).table)


def test_a_workbook(study, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Eyes")
    sheet.append(["Exported", datetime.date(2024, 1, 2)])
    sheet.append(CLEAN.splitlines()[0].split(","))
    sheet.append([7, "é.npy", "OD", "01", "normal", 61.5, "Zürich"])
    sheet.append([8, "b.npy", "OS", None, "glaucoma", 70, "Graz"])
    sheet.append(["010", "c.npy", "OS", "02", None, None, "Graz"])
    sheet["A3"].number_format = sheet["A4"].number_format = "000"
    sheet.merge_cells("D3:D4")
    book.save(tmp_path / "eyes.xlsx")
    pd.testing.assert_frame_equal(study(table="eyes.xlsx").table, study(CLEAN).table)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "eyes.xlsx")
    with pytest.raises(OnhError, match="name one with `sheet`"):
        study(table="eyes.xlsx")
    assert len(study(table="eyes.xlsx", sheet="eyes")) == 3


def test_the_manifest_maps_headings_and_spellings(study):
    cohort = study(
        "Bild;Auge;Befund;ID\na.npy;1;Gesund;p1\nb.npy;2;Verdacht;P1\n",
        columns={"file": "bild", "eye": "Auge", "label": "Befund", "patient": "ID"},
        labels={"gesund": "normal", "verdacht": None},
        eyes={1: "right", 2: "left"},
    )
    assert cohort.table[["eye", "label", "patient"]].T.to_dict("list") == {
        "a": ["OD", 0, "p1"],
        "b": ["OS", -1, "p1"],
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("glaucoma", "suspect", "eyes.csv, row 3: unknown diagnosis 'suspect'"),
        ("010", "007", "eyes.csv, rows 2, 4: duplicate id '007'"),
        (",70,", ",seventy,", "row 3: age 'seventy' is not a plain number"),
        (",70,", ',"1,234",', "row 3: age '1,234' may be a decimal or thousands"),
        ("61.5", "61,5", "row 2 has more cells than the header"),
        ("Zürich", '"Zürich', "row 2 has a quote out of place"),
        ("Site", "Label", "'label' stands more than once"),
        ("file", "picture", "no heading is `file`"),
        (CLEAN, "x,y\n1,2\n", "no row is a header"),
        (CLEAN, "file,eye\n", "no rows under the header"),
        (CLEAN, "", "eyes.csv: the file is empty"),
    ],
)
def test_a_fault_of_the_table_names_its_place(study, old, new, message):
    with pytest.raises(OnhError, match=message):
        study(CLEAN.replace(old, new))


def test_a_mistyped_heading_gets_the_nearest(study):
    with pytest.raises(OnhError, match="no heading 'Sight': did you mean 'Site'"):
        study(CLEAN, columns={"patient": "Sight"})
    with pytest.raises(OnhError, match=r"unknown key 'pateint'.*did you mean 'patient'"):
        study(CLEAN, columns={"pateint": "Site"})


def test_a_table_past_the_limit_is_refused(study, tmp_path):
    with pytest.raises(OnhError, match="past the limit of 200,000 rows"):
        study("file,eye\n" + "a,R\n" * limits.MAX_ROWS)
    book = openpyxl.Workbook()
    book.active["XFD1000000"] = "stray"
    book.save(tmp_path / "eyes.xlsx")
    with pytest.raises(OnhError, match="past the limit"):
        study(table="eyes.xlsx")


@pytest.mark.parametrize(
    "header",
    [
        "Subject,Laterality,IOP,VF,VF\n,,,0,1",
        "Subject,Laterality,IOP,VF,\n,,,0,1",
        "Subject,Laterality,IOP,VF,VF\nSubject,Laterality,IOP,0,1",
        "Subject,Laterality,IOP,VF 0,VF 1\nSubject,Laterality,IOP,left,right",
    ],
)
def test_a_second_row_of_headings_is_no_person(study, header):
    table = study(f"{header}\n1,OD,15.5,21,22\n2,OS,16,23,24", scan=None).table
    assert table[["IOP", "VF 0", "VF 1"]].to_numpy().tolist() == [[15.5, 21, 22], [16, 23, 24]]


def test_merged_headings_are_no_person(study, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Subject", "Side", "RNFL"], [None, None, "S", "I"], [1, "OD", 110, 120]]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:B2", "C1:D1"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "eyes.xlsx")
    table = study(table="eyes.xlsx", scan=None).table
    assert table[["RNFL S", "RNFL I"]].to_numpy().tolist() == [[110, 120]]


def test_a_first_eye_with_blanks_or_a_word_of_the_header_is_an_eye(study):
    assert len(study("label,x,y\n,1,2\n1,3,4", scan=None)) == 2
    text = "Glaucoma,x\nGlaucoma,1\nnormal,2"
    assert len(study(text, scan=None, columns={"label": "Glaucoma"})) == 2


def under(*heading_rows):
    eyes = [f"{n},OD,glaucoma,{14 + n},{90 + n},{100 + n}" for n in range(1, 4)]
    return "\n".join([*heading_rows, *eyes])


@pytest.mark.parametrize(
    ("upper", "lower", "cause"),
    [
        ("Rim,Cup", ",,,,area,volume", r"row 2 reads as more headings \(area, volume\)"),
        ("Rim,Cup", "ID,OD/OS,,,area,volume", "row 2 reads as more headings"),
        ("VF,VF", "ID,OD/OS,,,1,2", r"row 2 reads as more headings \(ID\)"),
        ("VF,", "ID,OD/OS,,,1,2", r"row 2 reads as more headings \(ID\)"),
    ],
)
def test_headings_that_cannot_be_joined_are_refused(study, upper, lower, cause):
    with pytest.raises(OnhError, match=f"eyes.csv: {cause}"):
        study(under(f"Subject,Eye,Diagnosis,IOP,{upper}", lower), scan=None)


@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        (",,,,RNFL,", "S,I", ["RNFL S", "RNFL I"]),
        ("Patient data,,,,RNFL,", "Superior,Site", ["RNFL Superior", "Site"]),
        (",,,,VF,VF", "9,10", ["VF 9", "VF 10"]),
        ("Exported,2024-01-02", "x,y", ["x", "y"]),
        (",,,Cirrus", "Average RNFL,Site", ["Average RNFL", "Site"]),
    ],
)
def test_a_group_above_the_header_names_its_columns_and_a_title_none(study, upper, lower, names):
    table = study(under(upper, f"Subject,Eye,Diagnosis,IOP,{lower}"), scan=None).table
    assert list(table) == ["patient", "eye", "label", "IOP", *names]


def test_no_column_is_lost_for_want_of_a_heading(study, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Subject", "IOP"], [1, 15], [2, 16, 110]]:
        book.active.append(row)
    book.save(tmp_path / "eyes.xlsx")
    assert study(table="eyes.xlsx", scan=None).table["(column 3)"].iloc[1] == 110
    units = under("Subject,Eye,Diagnosis,IOP,RNFL,", "Number,,,mmHg,S,I")
    assert study(units, scan=None).table["(column 6)"].tolist() == [101, 102, 103]
    assert study(",id,IOP\n7,p1,15", scan=None).table["(column 1)"].item() == 7


def test_a_first_eye_with_no_side_and_a_word_for_a_number_is_an_eye(study):
    assert len(study("patient,IOP\nP1,n.d.\nP2,15\nP3,16", scan=None)) == 3
    assert len(study("patient,IOP,age\nAnn,n.d.,60\nBo,15,61\nCy,16,62", scan=None)) == 3
    assert len(study("patient,IOP\nAnn,NA\nBo,15\nCy,16", scan=None)) == 3
