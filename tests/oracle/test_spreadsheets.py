"""Tables that other programs write for `tarn batch`, and read from it."""

import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pandas
import pytest
from driver import error_of, tarn, tarn_json
from scripted import write_model
from tables import HEADER, ROWS, TEMPLATE, write_table

ANSWER = '=HYPERLINK("x";1),\n"é"'
PLAIN_ROWS = [row for row in ROWS if not row[1].startswith("=")]


@pytest.fixture
def command(tmp_path):
    return ("batch", "-m", write_model(tmp_path / "m.gguf", [ANSWER]), "-p", TEMPLATE, "--temp", 0)


@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.csv", ";"), ("t.tsv", "\t")])
def test_pandas_reads_back_its_own_cells_and_the_answers(command, tmp_path, name, separator):
    frame = pandas.DataFrame(ROWS, columns=HEADER)
    frame.to_csv(tmp_path / name, sep=separator, index=False, encoding="utf-8-sig")
    tarn_json(*command, "-i", tmp_path / name, "-o", tmp_path / f"out-{name}")
    found = pandas.read_csv(tmp_path / f"out-{name}", sep=separator, dtype=str, keep_default_na=False)
    assert found.equals(frame.assign(answer="'" + ANSWER, finish_reason="stop", error=""))


def convert(path, target):
    kind = target.partition(":")[0]
    flags = [f"-env:UserInstallation=file://{path.parent}/profile", "--headless", "--outdir", path.parent / kind]
    if path.suffix == ".csv":
        flags.append("--infilter=CSV:44,34,76")  # commas, quotes and UTF-8
    subprocess.run(["soffice", "--convert-to", target, *flags, path], check=True)
    return path.parent / kind / f"{path.stem}.{kind}"


@pytest.mark.exhaustive
def test_libreoffice_shows_answers_as_text(command, tmp_path):
    if not shutil.which("soffice"):
        pytest.skip("needs LibreOffice")
    workbook = convert(write_table(tmp_path / "t.csv", [HEADER, *PLAIN_ROWS]), "xlsx")
    advice = re.search("a workbook.*--convert-to '(.*)'", error_of(tarn(*command, "-i", workbook, "-o", "-")))[1]
    tarn_json(*command, "-i", convert(workbook, advice), "-o", tmp_path / "out.csv")
    sheet = ET.parse(convert(tmp_path / "out.csv", "fods")).getroot()
    cells = [row.findall("{*}table-cell") for row in sheet.findall(".//{*}table-row")]
    assert not [name for row in cells for cell in row for name in cell.attrib if name.endswith("formula")]
    texts = [["\n".join("".join(part.itertext()) for part in cell) for cell in row] for row in cells]
    assert texts[2][2] == ROWS[1][2]
    assert "Café ☕" in texts[2][1]
    assert texts[1][1:5] == [*ROWS[0][1:], "'" + ANSWER, "stop"]
    assert [row[3] for row in texts[: len(PLAIN_ROWS) + 1]] == ["answer"] + ["'" + ANSWER] * len(PLAIN_ROWS)
