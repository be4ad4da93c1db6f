"""Clocks that are written as dates, times of day or durations."""

import re

import numpy as np
import pandas as pd

# As pandas, Python, ISO 8601 and NumPy print one: 0 days 00:00:01.5, P0DT0H0M1.5S, 1500 milliseconds
_DURATION = r"-?\d+ (?:day|(?:milli|micro|nano)?second)s?\b|-?P-?\d*D?T\d"
CLOCK = re.compile(rf"\d{{4}}-\d\d-\d\d|.*\d:\d\d|{_DURATION}")
_PARTS = re.compile(
    r"^(?P<date>.*?)[\sT_,-]*?(?<![\d:])(?P<first>\d{1,3}):(?P<second>\d\d)(?::(?P<third>\d\d?))?"
    r"(?:[.,:](?P<fraction>\d+))?\s*(?P<half>[AP]M)?\s*(?:Z|UTC|GMT)?(?:[-+]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_EPOCH = pd.Timestamp(0, tz="UTC")


def clock_seconds(texts: pd.Series) -> np.ndarray:
    """Seconds of a duration, since 1970, or else since the first midnight. NaN where a text is no time."""
    if texts.str.match(_DURATION).any():
        durations = pd.to_timedelta(texts.str.replace(r"(?<=\d),(?=\d)", ".", regex=True), errors="coerce")
        return (durations / pd.Timedelta(seconds=1)).to_numpy(np.float64)
    if texts.str.match(r"\d{4}-\d\d-\d\d").any():
        seconds = _since_epoch(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
        if np.isnan(seconds).mean() < 0.5:
            return seconds
    parts = texts.str.extract(_PARTS)
    first, second, third = (parts[name].astype(float).to_numpy() for name in ("first", "second", "third"))
    fraction = ("0." + parts["fraction"].fillna("0")).astype(float).to_numpy()
    dated = (parts["date"].fillna("") != "").any()
    if not dated and np.isnan(third).all():  # a spreadsheet shows times as 15:02.5
        return _without_rollovers(60 * first + second + fraction, 3600)
    half = parts["half"].fillna("").str.upper().to_numpy()
    hours = np.where(half == "", first, first % 12 + 12 * (half == "PM"))
    seconds = 3600 * hours + 60 * second + np.nan_to_num(third) + fraction
    return seconds + _midnights(parts["date"].fillna("")) if dated else _without_rollovers(seconds, 86400)


def _since_epoch(moments: pd.Series) -> np.ndarray:
    return (moments - _EPOCH).dt.total_seconds().to_numpy(np.float64)


def _without_rollovers(seconds: np.ndarray, period: float) -> np.ndarray:
    known = ~np.isnan(seconds)
    seconds[known] += period * np.cumsum(np.diff(seconds[known], prepend=0) < -period / 2)
    return seconds


def _midnights(texts: pd.Series) -> np.ndarray:
    """When each date begins. Of the two readings of 03/04, the one that makes the log shorter holds.

    Within one day the choice only moves the clock's origin.
    """
    codes, dates = pd.factorize(texts)
    dotted = any(re.match(r"\d\d?\.", date) for date in dates)
    orders = [False] if any(re.match(r"\d{4}", date) for date in dates) else [dotted, not dotted]
    readings = []
    for order in orders:
        parsed = pd.to_datetime(pd.Series(dates), format="mixed", dayfirst=order, utc=True, errors="coerce")
        readings.append(_since_epoch(parsed))
    return min(readings, key=lambda days: np.nansum(np.abs(np.diff(days[~np.isnan(days)]))))[codes]
