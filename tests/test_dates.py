import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onh_toolkit import OnhError
from onh_toolkit.cohort.dates import iso_text, parse_dates


@pytest.mark.parametrize(
    "date",
    [
        *["2021-03-25", "2021/3/25", "2021_03_25", "20210325", "25032021", "2021年3月25日"],
        *["25/03/2021", "3/25/2021", "25.3.2021", "25-03-2021", "03/25/21", "44280", "44280.0"],
        *["25 March 2021", "Mar 25, 2021", "25-Mar-21", "25MAR2021", "2021-Mar-25"],
        *["Thursday, March 25th, 2021", "25. März 2021", "25 de marzo de 2021", "25 mars 2021"],
        *[datetime.date(2021, 3, 25), np.datetime64("2021-03-25"), pd.Timestamp(2021, 3, 25)],
        *[20210325, 44280],
    ],
)
def test_the_usual_spellings(date):
    assert iso_text(parse_dates([date])[0]) == "2021-03-25"


@pytest.mark.parametrize(
    "date",
    [
        *["2021-03-25T14:30:00Z", "2021-03-25 14:30:00.250+01:00", "3/25/2021 2:30 PM"],
        *["25.03.2021, 14:30", "25MAR2021:14:30:00", "20210325143000", "44280,6041666667"],
    ],
)
def test_a_time_is_kept_as_the_clock_showed_it(date):
    assert iso_text(parse_dates([date])[0]) == "2021-03-25 14:30:00"


@given(
    st.lists(st.dates(datetime.date(1985, 1, 1), datetime.date(2060, 1, 1)), min_size=1),
    st.sampled_from([("%d/%m/%Y", "dmy"), ("%m/%d/%y", "mdy"), ("%y/%m/%d", "ymd")]),
)
def test_dates_read_back_or_are_refused_but_never_change(dates, style):
    form, order = style
    texts, eyes = [date.strftime(form) for date in dates], range(len(dates))
    assert parse_dates(texts, order, eyes).date.tolist() == dates
    try:
        assert parse_dates(texts, eyes=eyes).date.tolist() == dates
    except OnhError as error:
        assert "date_order" in str(error)


def test_one_clear_date_settles_the_others_and_a_blank_stays_blank():
    dates = parse_dates(["01/02/2021", "", None, "02/25/2021", "5/6/2021 9:30"])
    assert dates.month.fillna(0).tolist() == [1, 0, 0, 2, 5]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/02/2021", "01/01/2022"], "2 January 2021 or 1 February 2021: .*date_order: dmy"),
        (["21/03/25", "22/04/01", "23/05/07"], "25 March 2021 or 21 March 2025: .*date_order"),
        (["25/03/2021", "03/25/2021", "01/02/2021"], "'03/25/2021' has another format"),
        (["2021-03-12", "25/03/2021"], "'25/03/2021' has another format than '2021-03-12'"),
        (["0", "1.5", "2021-03-25"], "has another format"),
        (["0", "1.5", "99"], "'99' is no date"),
        (["2021-03-25 25:00"], "is no date"),
        *[([text], "is no date") for text in ["31/02/2021", "2021", "March 2021", "2021-03"]],
        *[([text], "is no date") for text in ["baseline", "12345", "1 jui 2021", "1/2/3"]],
    ],
)
def test_nothing_is_guessed(dates, message):
    with pytest.raises(OnhError, match=message):
        parse_dates(dates)


def test_a_date_against_the_declared_order_is_refused():
    with pytest.raises(OnhError, match="no date in the order dmy"):
        parse_dates(["03/25/2021"], "dmy")


@pytest.mark.parametrize("wrong", ["1900-01-01", "1970-01-01", "2202-08-25", "2002-08-25"])
def test_a_date_far_from_its_eyes_other_visits_is_refused(wrong):
    dates = ["2019-01-12", wrong, "2020-02-11", "2021-11-02", wrong]
    for eyes in (None, list("aabbc")):
        with pytest.raises(OnhError, match=f"'{wrong}' is over 15 years from"):
            parse_dates(dates, eyes=eyes)
    assert parse_dates(dates, eyes=list("abaab")).notna().all()


def test_a_long_series_with_no_long_gap_is_sound():
    assert len(parse_dates([f"{year}-06-01" for year in range(1994, 2030, 7)])) == 6


@pytest.mark.parametrize("dates", [[0, 0.5, 1], ["0", "0,5", "1,0"]])
def test_years_from_baseline_count_from_1800(dates):
    assert parse_dates(dates).equals(parse_dates(["1800-01-01", "1800-07-03", "1801-01-01"]))
