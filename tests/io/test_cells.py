"""Cells and rows that once gave a confident wrong answer."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from onh_toolkit import Cohort, OnhError
from onh_toolkit.eye.measures import LOWER, STRUCTURAL, columns_of, describe
from onh_toolkit.stats.trends import eye_trends

ROWS = [f"{n + 995},{n % 2},{1.5 - n % 2 / 2 + n / 64},{50 + n}" for n in range(10)]
CLEAN = "\n".join(["patient,label,Rim area,age", *ROWS, ""])
RIM = "1.078125"  # in row 7


@pytest.fixture
def load(study):
    return lambda text=None, **entry: study(text, scan=None, **entry)


@pytest.mark.parametrize("cell", ["n.d.", "#DIV/0!", '"1,234.5"', "<0.01", "Inf", "1e999"])
def test_text_in_a_measure_is_named_until_it_is_declared(load, cell):
    with pytest.raises(OnhError, match=r"eyes.csv, row 7: rim_area '.*missing_codes"):
        load(CLEAN.replace(RIM, cell))
    rim = load(CLEAN.replace(RIM, cell), missing_codes=cell.strip('"')).table["rim_area"]
    assert np.flatnonzero(rim.isna()).tolist() == [5]


@pytest.mark.parametrize("code", ["-999", "999", "-99.9", "9999.0", "-1", "-9", "99", "888"])
def test_a_missing_code_is_named_until_it_is_declared(load, code):
    text = CLEAN.replace(RIM, code)
    with pytest.raises(OnhError, match=f"row 7: rim_area {float(code):g} is far from"):
        load(text)
    table = load(text, missing_codes=[float(code)]).table
    assert table["rim_area"].count() == 9 and "999" in table["patient"].tolist()
    assert load(text, missing_codes={"rim area": []}).table["rim_area"].iloc[5] == float(code)


def test_codes_in_an_age_and_a_diagnosis(load):
    assert load(CLEAN.replace(",55", ",99")).table["age"].max() == 99
    text = CLEAN.replace(",55", ",999").replace("995,0", "995,-9")
    with pytest.raises(OnhError, match="row 7: age 999"):
        load(text)
    table = load(text, missing_codes=[-9, 0, {"age": 999}]).table
    assert table["age"].max() == 59 and table["label"].tolist()[:3] == [-1, 1, 0]


def test_a_certain_code_in_another_column_is_missing(load):
    cohort = load(CLEAN.replace("age", "iop").replace(",55", ",-999").replace(",56", ",999"))
    assert cohort.table["iop"].tolist()[4:7] == pytest.approx([54, np.nan, 999], nan_ok=True)
    assert cohort.cautions == ("In iop, -999 is taken for a missing value.",)


def test_a_point_beside_hundreds_is_not_guessed_in_a_file_of_semicolons(load):
    with pytest.raises(OnhError, match=r"row 2: mrw '1\.062' may be a decimal or thousands"):
        load("patient;label;mrw\na;0;1.062\nb;1;994\n")


def test_the_real_hrt_table_holds_no_code(load, real_data):
    cohort = load(table=str(real_data / "GlaucomaM.csv"), columns={"label": "Class"})
    assert cohort.table.count().min() == 196


def test_an_unknown_column_is_a_measure_only_if_the_manifest_says_so(load):
    text = CLEAN.replace("Rim area", "My index")
    assert columns_of(load(text.replace(RIM, "n.d.")).table, *STRUCTURAL) == []
    assert columns_of(load(text, measures=["my index"]).table, *STRUCTURAL) == ["My index"]
    assert describe("My index", load(text, measures={"My index": "Lower"}).table).direction == LOWER
    for measures, cause in [
        ("My index", "row 7"),
        ("My indx", "mean 'My index'"),
        ("label", "no m"),
    ]:
        with pytest.raises(OnhError, match=cause):
            load(text.replace(RIM, "n.d."), measures=measures)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        (",,mm²,years\n", ""),
        ("id,0/1,(mm2),y\n", "Total,5,13.2,545\n"),
        ("", "Mean,,1.3,54.5\nSD,,0.2,3\nMin,0,1,50\nMax,1,1.6,59\n"),
        (",-,-,-\n", ",,13.2,545\n"),
        ("", "\nExported on 2 May 2024\n"),
    ],
)
def test_units_totals_and_notes_are_no_eyes(load, above, below):
    cohort = load(CLEAN.replace("age\n", "age\n" + above) + below)
    assert cohort.table.to_numpy().tolist() == load(CLEAN).table.to_numpy().tolist()
    assert cohort.cautions[-1].startswith("Rows of the table left out as no eyes")


def test_people_called_max_or_mm_are_eyes(load):
    assert len(load(CLEAN.replace("995", "MM").replace("1004", "Max"))) == 10


@pytest.mark.parametrize(
    "text",
    [
        "patient\tlabel\tcup_area\n1\ta\t0\t1.4\n2\tb\t1\t\n",
        "patient,label,cup_area\n1,a,0,1.4\n2,b,1,NA\n",
        '"patient" "label" "cup_area"\n"1" "a" 0 1.4\n"2" "b" 1 NA\n',
        '"patient";"label";"cup_area"\n"1";"a";0;1,4\n"2";"b";1;NA\n',
    ],
)
def test_rs_write_table(load, text):
    expected = {"patient": ["a", "b"], "label": [0, 1], "cup_area": [1.4, np.nan]}
    expected = pd.DataFrame(expected, pd.Index(["1", "2"], name="id"))
    pd.testing.assert_frame_equal(load(text).table, expected)


def test_decimal_commas_are_not_taken_for_row_names(load):
    with pytest.raises(OnhError, match="more cells than the header"):
        load("patient,label,cup_area\n1,0,1,4\n2,1,0,9\n")


def test_empty_rows_and_formatting_do_not_count_towards_the_limit(load, tmp_path):
    assert len(load(CLEAN + ",,,\r\n" * 1_048_000)) == 10
    book = openpyxl.Workbook()
    for line in CLEAN.splitlines():
        book.active.append(line.split(","))
    book.active["XFD1048576"].number_format = book.active["XFD3"].number_format = "0.00"
    book.save(tmp_path / "eyes.xlsx")
    pd.testing.assert_frame_equal(load(table="eyes.xlsx").table, load(CLEAN).table)


def visits(*dates, heading="date", patients="aa"):
    rows = (f"{n},{patients[n]},OD,{date}" for n, date in enumerate(dates))
    return "\n".join([f"id,patient,eye,{heading}", *rows])


def test_dates_become_iso_text(load, tmp_path):
    expected = ["2021-02-01", "2022-03-25 09:30:00"]
    text = visits("01/02/2021", "25/03/2022 9:30", heading="Exam Date")
    assert load(text).table["date"].tolist() == expected
    book = openpyxl.Workbook()
    for row in [["id", "date"], [1, 44228], [2, datetime.datetime(2022, 3, 25, 9, 30)]]:
        book.active.append(row)
    book.save(tmp_path / "eyes.xlsx")
    assert load(table="eyes.xlsx").table["date"].tolist() == expected


DAYS = pd.to_datetime(["2019-01-12", "2019-07-20", "2020-02-11", "2020-08-25", "2022-12-01"])
YEARS = ((DAYS - DAYS[0]).days / 365.25).to_numpy()
SERIES = pd.DataFrame({"patient": "a", "eye": "OD", "date": DAYS, "rim_area": 1.5 - YEARS / 20})


@pytest.mark.parametrize("order", [None, "dmy"])
def test_dates_that_excel_has_half_converted_are_refused(load, tmp_path, order):
    dates = [f"{d:%d/%m/%Y}" if d.day > 12 else datetime.date(d.year, d.day, d.month) for d in DAYS]
    SERIES.assign(date=dates).to_excel(tmp_path / "eyes.xlsx", index=False)
    with pytest.raises(OnhError, match=r"row 3: the date '20/07/2019' .*swapped day and month"):
        load(table="eyes.xlsx", date_order=order)


def rate(cohort):
    return eye_trends(cohort.table["rim_area"], cohort.visits)["rate"].item()


@pytest.mark.parametrize("wrong", ["1900-01-01", "1970-01-01", "2202-08-25"])
def test_a_stand_in_date_is_named_until_it_is_declared(load, wrong):
    text = SERIES.to_csv(index=False).replace("2020-08-25", wrong)
    with pytest.raises(OnhError, match=f"row 5: the date '{wrong}' is over 15 years"):
        load(text)
    assert rate(load(text, missing_codes={"date": wrong})) == pytest.approx(-0.05)
    made_by_hand = Cohort(pd.read_csv(io.StringIO(text)))
    with pytest.raises(OnhError, match="over 15 years"):
        rate(made_by_hand)
    with pytest.raises(OnhError, match="over 15 years"):
        eye_trends(made_by_hand.table["rim_area"], made_by_hand.table)


@pytest.mark.parametrize("dates", [YEARS.round(3), pd.Timestamp(1800, 1, 1) + (DAYS - DAYS[0])])
def test_time_from_baseline_gives_the_same_rate(load, dates):
    assert rate(load(SERIES.assign(date=dates).to_csv(index=False))) == pytest.approx(-0.05)


def test_whole_numbers_are_years_only_if_the_heading_says_so(load):
    with pytest.raises(OnhError, match="date holds numbers: give years, headed `Interval years`"):
        load(visits(0, 6))
    with pytest.raises(OnhError, match="Months holds numbers: give years"):
        load(visits(0, 6.5, heading="Months"), columns={"date": "Months"})
    cohort = load(visits(0, 6, heading="Interval years"))
    assert cohort.table["date"].tolist() == [0, 6]
    assert cohort.cautions == ("Interval years is read as years, shown as dates from 1800.",)


def test_the_real_follow_up_table_gives_trends(load, real_data):
    path = real_data / "GRAPE.xlsx"
    cohort = load(table=str(path), sheet="Follow-up", missing_codes=-1)
    assert (len(cohort), cohort.table["patient"].nunique()) == (1115, 144)
    rates = eye_trends(cohort.table["IOP"], cohort.visits)["rate"]
    expected = np.polyfit([0, 0.83836, 2.13425], [14.7, 17, 16.5], 1)[0]
    assert len(rates) == 263 and rates["IOP", "1", "OD"] == pytest.approx(expected, rel=0.002)
    baseline = load(table=str(path), sheet="Baseline", missing_codes=[-1, "/"]).table
    assert "md" not in baseline and baseline["OCT RNFL thickness Mean"].iloc[0] == 113


def test_the_advice_for_a_code_erases_no_real_value(load):
    rows = (f"{n},{-0.25 * (n % 7 + 1)},{60 + n if n else -1}" for n in range(21))
    text = "\n".join(["patient,cylinder,axis", *rows])
    with pytest.raises(OnhError, match=r"`missing_codes: \[{axis: -1}\]`"):
        load(text)
    for codes in ([{"axis": -1}], [-1]):
        cohort = load(text, missing_codes=codes)
        assert cohort.table[["cylinder", "axis"]].count().tolist() == [21, 20]
    assert cohort.cautions[0].startswith("In cylinder, -1 is kept as real")
    assert load(text, missing_codes=[-1, {"cylinder": -1}]).table["cylinder"].count() == 18


def test_an_unknown_side_is_named_in_a_table_with_no_files(load):
    assert (
        "no sides, unless `eyes` maps them: Auge" in load("patient,eye\nNr,Auge\n1,R").cautions[0]
    )


def test_headings_that_stored_models_and_paths_rely_on_still_work(study, tmp_path, microns):
    np.save(tmp_path / "20210325.npy", microns)
    text = "file,eye,visit_date,RNFL\n20210325.npy,R,20210325,98"
    cohort = study(text, {"reflectance": "{visit_date}.npy"})
    assert cohort.table[["date", "RNFL"]].to_numpy().tolist() == [["2021-03-25", 98]]
    assert_allclose(cohort.scans[0].reflectance, microns)


def test_a_doubtful_date_is_an_error_only_where_an_eye_has_visits(load):
    dates = ["01/02/2021", "03/04/2022"]
    with pytest.raises(OnhError, match=r"row 2: the date '01/02/2021' may be .*date_order: dmy"):
        load(visits(*dates))
    with pytest.raises(OnhError, match="row 3: the date '2021-02-30' is no date"):
        load(visits("2020-02-01", "2021-02-30"))
    assert load(visits(*dates), date_order="MDY").table["date"].iloc[0] == "2021-01-02"
    assert load(visits(*dates, patients="ab")).table["date"].tolist() == dates
    assert load(visits("baseline", "year 1")).table["date"].iloc[0] == "baseline"


USERS_OWN = {
    "Centre": ["London", "Leeds"],
    "centre": [1, 2],
    "Shape": ["oval", "round"],
    "Array": ["A1", "B2"],
    "Missing": [0, 3],
    "missing": ["no", "fields"],
    "Outline": ["manual", "Dr. Roe"],
    "Reflectance": [0.53, 0.61],
    "Axes": [90, 175],
    "Flip": ["yes", "no"],
    "Dtype": ["f", "b"],
    "Modality": ["drops", "surgery"],
    "Depth (mm)": [0.62, 0.35],
    "Positions": ["sitting", "supine"],
    "Bscans": [25, 49],
    "MD": ["resident", "fellow"],
}


@pytest.mark.parametrize("heading", USERS_OWN)
def test_a_column_that_only_shares_a_settings_name_stays_the_users(
    study, tmp_path, microns, heading
):
    for name in "ab":
        np.savez(tmp_path / name, microns)
    first, second = USERS_OWN[heading]
    cohort = study(f"file,eye,{heading}\na.npz,R,{first}\nb.npz,R,{second}", {"modality": "hrt"})
    assert cohort.table[heading].tolist() == [first, second]
    for scan in cohort.scans:
        assert_allclose(scan.depth, microns / 1000)
        assert scan.modality == "hrt"


def test_a_column_that_holds_a_setting_is_one(study, tmp_path, microns):
    np.savez(tmp_path / "a.npz", z=np.pad(microns, 1, constant_values=-1)[::-1] * 2, sd=microns)
    header = "id,file,eye,Centre,Array,Flip,Missing,Depth (mm),Modality,Shape"
    rows = (f"{centre},a.npz,R,{centre},z,rows,-2,0.0005,OCT,50 66" for centre in ("Disc", "dics"))
    cohort = study("\n".join([header, *rows]), {"modality": "hrt"})
    assert_allclose(cohort.scans[0].depth, np.pad(microns, 1, constant_values=np.nan) / 1000)
    assert cohort.scans[0].modality == "oct"
    with pytest.raises(OnhError, match=r"centre: .*'dics'"):
        cohort.scans[1]
