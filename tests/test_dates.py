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
        *["25/03/2021", "3/25/2021", "25.3.21", "25-03-2021", "03/25/21", "44280", "44280.0"],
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
    st.sampled_from([("%d/%m/%Y", "dmy"), ("%m/%d/%y", "mdy"), ("%y-%m-%d", "ymd")]),
)
def test_dates_read_back_or_are_refused_but_never_change(dates, style):
    form, order = style
    texts = [date.strftime(form) for date in dates]
    assert parse_dates(texts, order).date.tolist() == dates
    try:
        assert parse_dates(texts).date.tolist() == dates
    except OnhError as error:
        assert "date_order" in str(error)


def test_one_clear_date_settles_the_others_and_a_blank_stays_blank():
    dates = parse_dates(["01/02/2021", "", None, "02/25/2021", "2021-05-06"])
    assert dates.month.fillna(0).tolist() == [1, 0, 0, 2, 5]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/02/2021", "2021-03-25"], "2 January 2021 or 1 February 2021: .*date_order: dmy"),
        (["25/03/2021", "03/25/2021", "01/02/2021"], "'01/02/2021' may be"),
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
