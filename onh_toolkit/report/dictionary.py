"""What each column of measures.csv means. The definitions are in definitions.yaml."""

from importlib.resources import files

import pandas as pd
import yaml

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.eye.measures import SECTOR_NAMES, describe


def dictionary(measures: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    """Give each column's name for people, its unit and its definition."""
    known = yaml.safe_load((files(__package__) / "definitions.yaml").read_bytes())

    def entry(column: str) -> tuple[str, str, str]:
        measure, (stem, _, end) = describe(column, analysis.eyes), column.rpartition("_")
        if column in analysis.judged.table and column not in known["always"]:
            return measure.label, measure.unit, known["users"]
        if column in (own := known["always"] | known["columns"]):
            return measure.label, measure.unit, own[column]
        if stem and end in SECTOR_NAMES:
            return measure.label, measure.unit, known["sector"].format(stem, SECTOR_NAMES[end])
        if stem and end in known["endings"]:
            base = describe(stem, analysis.eyes)
            unit = "%" if end == "percentile" else base.unit
            return f"{base.label}, {end}", unit, known["endings"][end].format(stem)
        return measure.label, measure.unit, known["users" if "(table)" in column else "parameter"]

    columns = pd.Index(["id", *map(str, measures)], name="column")
    return pd.DataFrame(map(entry, columns), columns, ["name", "unit", "definition"])
