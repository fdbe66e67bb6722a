import csv

import pytest

from foldreg.errors import InputError
from foldreg.io.spreadsheets import write_csv


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    path = tmp_path / "table.csv"
    write_csv(path, ["=name", "value"], [["@a", -1.5], [" +b", None], ["c;=d", 2], ['é, "e"-f', True]])
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", "value"], ["'@a", "-1.5"], ["' +b", ""], ["c;'=d", "2"], ['é, "e"-f', "True"]]
    with pytest.raises(InputError, match="already exists"):
        write_csv(path, ["name"], [])
