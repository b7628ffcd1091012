"""Batches on tables: what is read from them, and what is written."""

import json
import unicodedata
from collections import Counter

import pytest
from batches import batch, body, read_lines, write_lines
from driver import error_of, tarn, tarn_json
from scripted import write_model
from tables import HEADER, PROMPTS, ROWS, TEMPLATE, csv_text, read_records, read_table, write_table

# An answer's log-probabilities depend on every byte of its prompt, and so do these shares.
LABELS = ("--choices", "a,b,ab")
ADDED = ["answer", "confidence", "finish_reason", "error"]


def run(model, source, out, *flags, template=TEMPLATE, **options):
    return tarn("batch", "-m", model, "-i", source, "-p", template, "-o", out, "-q", *flags, **options)


def labelled(model, prompts):
    """The new cells, by way of requests that need no table."""
    lines = batch(model, [{"prompt": prompt} for prompt in prompts], *LABELS)
    return [[body(x)["choices"][0]["message"]["content"], f"{x['confidence']:.6f}", "stop", ""] for x in lines]


@pytest.fixture(scope="module")
def answers(model):
    found = labelled(model, PROMPTS)
    assert len({confidence for _, confidence, *_ in found}) == len(PROMPTS)
    return found


WINDOWS_ROWS = [[cell.replace("\n", "\r\n") for cell in row] for row in ROWS]
DECOMPOSED_ROWS = [[unicodedata.normalize("NFD", cell) for cell in row] for row in ROWS]
SAVED = {
    "decomposed": (csv_text([HEADER, *DECOMPOSED_ROWS]).encode(), ",", DECOMPOSED_ROWS),
    "plain": (csv_text().encode(), ",", ROWS),
    "excel": (csv_text([HEADER, *WINDOWS_ROWS], lineterminator="\r\n").encode("utf-8-sig"), ",", WINDOWS_ROWS),
    "semicolons": (csv_text(delimiter=";", quoting=1).encode(), ";", ROWS),
    "sep line": (("sep=|\n" + csv_text(delimiter="|")).encode(), "|", ROWS),
    "title": (("Tickets, by subject;;\n;;\n" + csv_text(delimiter=";")).encode(), ";", ROWS),
    "title like a header": (("Subject,body,\n\n" + csv_text()).encode(), ",", ROWS),
    "utf-32": (csv_text().encode("utf-32"), ",", ROWS),
    "empty rows": (csv_text([[], HEADER, ["", "", ""], ROWS[0], [" "], *ROWS[1:], ["", ""]]).encode(), ",", ROWS),
    "utf-16": (csv_text(delimiter="\t").encode("utf-16"), "\t", ROWS),
    "ragged": (csv_text([HEADER, [*ROWS[0], ""], ROWS[1], ROWS[2][:2], ROWS[3]]).strip().encode(), ",", ROWS),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_table_as_spreadsheets_save_it(model, tmp_path, answers, kind):
    data, separator, rows = SAVED[kind]
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_bytes(data)
    assert run(model, source, out, *LABELS, *(("--encoding", kind) if kind == "utf-32" else ())).returncode == 0
    assert read_table(out, separator) == [HEADER + ADDED] + [a + b for a, b in zip(rows, answers, strict=True)]
    assert out.read_bytes().startswith(b"\xef\xbb\xbf") == (kind in ("excel", "utf-16", "utf-32"))


def test_json_objects_tsv_and_pipes_are_tables_too(model, tmp_path, answers):
    objects = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    objects[2] |= {"body": None}
    whole = [HEADER + ADDED] + [a + b for a, b in zip(ROWS, answers, strict=True)]
    for source, stdin, name, separator in [
        (write_lines(tmp_path / "in.jsonl", objects), b"", "1.csv", ","),
        (write_table(tmp_path / "in.tsv", delimiter="\t"), b"", "2.csv", ","),
        ("-", csv_text(delimiter=";").encode(), "3.tsv", "\t"),
        ("-", json.dumps(objects, indent=1).encode(), "4.CSV", ","),
    ]:
        assert run(model, source, tmp_path / name, *LABELS, stdin=stdin).returncode == 0
        assert read_table(tmp_path / name, separator) == whole
    lines = read_lines(run(model, tmp_path / "in.tsv", "-", *LABELS).stdout)
    assert [line["custom_id"] for line in lines] == ["row-1", "row-2", "row-3", "row-4"]
    assert [f"{line['choices'][label]:.6f}" for line, (label, *_) in zip(lines, answers, strict=True)] == [
        confidence for _, confidence, *_ in answers
    ]


def test_a_bad_object_fails_alone(model, tmp_path):
    source, out = tmp_path / "in.jsonl", tmp_path / "out.csv"
    source.write_text('{"n": 1}\n{"text": [1, true], "n": 2.50}\n{"text": \n7\n')
    assert run(model, source, out, *LABELS, template="{text}").returncode == 3
    rows = read_records(out)
    assert [(row["n"], row["text"]) for row in rows] == [("1", ""), ("2.50", "[1,true]"), ("", ""), ("", "")]
    assert [rows[1][name] for name in ADDED] == labelled(model, ["[1,true]"])[0]
    for row, cause in zip([rows[0], *rows[2:]], ["line 1: it has no 'text'", "truncated", "not a JSON"], strict=True):
        assert cause in row["error"]


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ('{"a": {"b": "{größe}"}} {} { } {x|y}', '{"a": {"b": "9"}} {} { } {x|y}'),
        ('{{"n": {GRÖSSE}}} {{größe}} {{{größe}}}', '{"n": 9} {größe} {9}'),
        ("{Q1: why, then?} {Q2: no}", 'a 5" disk {Q2: no}'),
        ("{two lines}{two lines}", "zz"),
    ],
)
def test_braces_in_a_template(model, tmp_path, template, prompt):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text('Größe ,"Q1: why, then?","Two\nlines"\n9,a 5" disk,z\n')
    (tmp_path / "prompt.txt").write_bytes(template.encode("utf-8-sig") + b"\r\n")
    tarn_json("batch", "-m", model, "-i", source, "-f", tmp_path / "prompt.txt", "-o", out, *LABELS)
    assert read_table(out)[1][3:] == labelled(model, [prompt])[0]


def test_what_is_likely_a_mistake_gets_a_warning(model, tmp_path):
    (tmp_path / "in.csv").write_text("text,Q1: Comments\na,b\n")
    files = ("-i", tmp_path / "in.csv", "-o", tmp_path / "out.xlsx")
    log = tarn("batch", "-m", model, *files, "-p", '{text} {Q1: Comment} {"text": 1}', *LABELS).stderr.decode()
    assert log.count("names no column") == log.count("{Q1: Comment}") == log.count("gets JSON lines") == 1


def test_a_space_after_each_separator_stays_out_of_the_prompt(model, tmp_path):
    (tmp_path / "in.csv").write_text("subject, body\nHi, there\n")
    run(model, tmp_path / "in.csv", tmp_path / "out.csv", *LABELS)
    assert read_table(tmp_path / "out.csv")[1] == ["Hi", " there", *labelled(model, ["Subject: Hi\nthere"])[0]]


@pytest.mark.parametrize(
    ("data", "texts", "warns"),
    [
        ("Text,,\n,,\nid,name,text\n1,Ann,a\n", ["a"], True),
        ("Text\n,text\n0,a\n1,b\n", ["a", "b"], True),
        ("Text,Q3\n,\nid,text\n1,a\n", ["a"], True),
        (",text\n0,a\n1,Text\n2,b\n", ["a", "Text", "b"], True),
        ("id\ttext\n1\tcall, text, or mail\n2\ta, b, c\n", ["call, text, or mail", "a, b, c"], False),
        ("text\ncall, text, or mail\nb\n", ["call, text, or mail", "b"], True),
    ],
)
def test_a_title_or_a_row_that_spells_a_columns_name_is_not_the_header(model, tmp_path, data, texts, warns):
    source, out = tmp_path / "in.csv", tmp_path / "out.tsv"
    source.write_text(data)
    result = tarn("batch", "-m", model, "-i", source, "-p", "{text}", "-o", out, *LABELS)
    assert ([row["text"] for row in read_records(out, "\t")], b"is taken for" in result.stderr) == (texts, warns)


def test_one_column_may_hold_bare_commas(model, tmp_path):
    (tmp_path / "in.csv").write_text("text\nYes, please\nNo\n")
    assert run(model, tmp_path / "in.csv", tmp_path / "out.tsv", *LABELS, template="{text}").returncode == 0
    assert [row["text"] for row in read_records(tmp_path / "out.tsv", "\t")] == ["Yes, please", "No"]


def test_another_encoding_is_named_by_a_flag(model, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_bytes("subject;body\nCafé;5 €\n".encode("cp1252"))
    assert "in.csv: line 2: it is not text in UTF-8" in (error := error_of(run(model, source, out)))
    assert "--encoding" in error
    assert "iconv -l" in error_of(run(model, source, out, "--encoding", "klingon"), status=2)
    assert run(model, source, out, *LABELS, "--encoding", "windows-1252").returncode == 0
    assert read_table(out, ";")[1] == ["Café", "5 €", *labelled(model, ["Subject: Café\n5 €"])[0]]
    assert "byte order mark" in error_of(run(model, out, "-", "--encoding", "windows-1252"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"Report\nid,title,body\n1,a,b\n", "names 'subject', but the columns seem to be 'id', 'title', 'body'"),
        (b"subject|body\na|b\n", "commas, semicolons or tabs"),
        (b"SUBJECT,body,Subject\na,b,c\n", "columns 1 and 3 are both named 'subject'"),
        (b"subject,body\na,b\nc,d, e\n", "line 3: the row has 3 cells, and the header only 2"),
        (b'subject,body\na,"b\nc,d\n', "line 2: a cell in this row opens a quote and never closes it"),
        (b'subject,body\na,"b\nc,"d"\n', "line 2: a cell in this row starts with a quote"),
        (b"subject,body\na,b\0\n", "line 2: it has a NUL byte"),
        (b"", "it has no rows"),
        (b"PK\x03\x04\x14\x00", "a workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Excel workbook"),
        (b"PAR1\x15\x04", "a Parquet file"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_before_any_work(model, tmp_path, data, cause):
    (tmp_path / "in.csv").write_bytes(data)
    assert cause in error_of(run(model, tmp_path / "in.csv", tmp_path / "out.csv"))
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_table_without_a_template_is_told_about_them(model, tmp_path):
    source = write_table(tmp_path / "in.csv")
    error = error_of(tarn("batch", "-m", model, "-i", source, "-o", "-"), status=2)
    assert "template" in error
    assert "--text" not in error
    assert "names none of its columns" in error_of(run(model, source, "-", template="Label {{body}}"))


@pytest.mark.parametrize(
    ("answer", "cell"),
    [("=A1", "'=A1"), ("@SUM(1)", "'@SUM(1)"), ("-1+2", "'-1+2"), ("+x", "'+x"), ("-1.5", "-1.5"), ("a;=1", "a;=1")],
)
def test_an_answer_is_no_formula(tmp_path, answer, cell):
    model = write_model(tmp_path / "m.gguf", [answer])
    run(model, write_table(tmp_path / "in.csv"), tmp_path / "out.csv", "--temp", 0)
    assert [(row["Subject"], row["answer"]) for row in read_records(tmp_path / "out.csv")][2] == ("=1+1", cell)


def test_an_answer_is_no_formula_under_another_locales_separator(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["a,=1,b"])
    run(model, write_table(tmp_path / "in.csv", delimiter=";"), tmp_path / "out.csv", "--temp", 0)
    assert read_records(tmp_path / "out.csv", ";")[0]["answer"] == "a,'=1,b"


SCHEMA = {
    "properties": {
        "kind": {"$ref": "#/$defs/kind"},
        "body": {"type": "string", "pattern": "^=x$"},
        "urgent": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "integer", "minimum": -9, "maximum": 9}, "maxItems": 2},
    },
    "required": ["kind", "body", "urgent", "tags"],
    "$defs": {"kind": {"enum": ["bug", "billing"]}},
}


def test_a_schemas_fields_become_columns(model, tmp_path):
    source, out = write_table(tmp_path / "in.csv"), tmp_path / "out.csv"
    flags = ("-j", json.dumps(SCHEMA), "-p", TEMPLATE)
    summary = tarn_json("batch", "-m", model, "-i", source, "-o", out, *flags)
    lines = read_lines(tarn("batch", "-m", model, "-i", source, "-o", "-", *flags).stdout)
    values = [json.loads(body(line)["choices"][0]["message"]["content"]) for line in lines]
    rows = read_records(out)
    assert list(rows[0]) == [
        *HEADER,
        *("kind", "body_2", "urgent", "tags", "kind_confidence", "urgent_confidence", "finish_reason", "error"),
    ]
    for row, value, line in zip(rows, values, lines, strict=True):
        assert (row["kind"], row["body_2"], row["error"]) == (value["kind"], "'=x", "")
        assert (json.loads(row["urgent"]), json.loads(row["tags"])) == (value["urgent"], value["tags"])
        assert float(row["kind_confidence"]) == pytest.approx(line["confidence"]["kind"], abs=1e-6)
    assert Counter(summary["field_counts"]["kind"]) == Counter(value["kind"] for value in values)

    summary = tarn_json("batch", "-m", model, "-i", source, "-o", out, *flags, "-n", 3, "--overwrite")
    assert summary["truncated"] == len(ROWS)
    for row in read_records(out):
        assert (row["kind"], row["finish_reason"]) == ("", "length")
        assert "not a whole JSON object" in row["error"]


def test_the_summary_counts_labels_and_doubts_a_single_one(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["ß"])
    source = write_table(tmp_path / "in.csv", [["id", "text"], *([i, f"row {i}"] for i in range(11)), ["Total", ""]])
    command = ("batch", "-m", model, "-i", source, "-p", "A {text}", "-o", tmp_path / "out.csv", "--choices", "a,ß")
    assert tarn_json(*command, "--limit", 5)["counts"] == {"a": 0, "ß": 5}
    result = tarn(*command, "--json")
    assert json.loads(result.stdout)["counts"] == {"a": 0, "ß": 12}
    for message in ("labels: ß 12, a 0", "every row got 'ß'", "are empty in 1 row, first in line 13"):
        assert message in result.stderr.decode()


def test_answers_of_every_api_go_into_a_table(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["Yes", " indeed"])
    chat = {"messages": [{"role": "user", "content": "Hi"}]}
    requests = []
    for tokens in (9, 1):
        requests += [
            {"url": "/v1/completions", "body": {"prompt": "Hi", "max_tokens": tokens}},
            {"url": "/v1/responses", "body": {"input": "Hi", "max_output_tokens": tokens}},
            {"params": chat | {"max_tokens": tokens}},
        ]
    source, out = write_lines(tmp_path / "in.jsonl", requests), tmp_path / "out.csv"
    assert tarn_json("batch", "-m", model, "-i", source, "-o", out, "--temp", 0)["truncated"] == 3
    found = [(row["answer"], row["finish_reason"]) for row in read_records(out)]
    assert found == [("Yes indeed", "stop")] * 3 + [("Yes", "length")] * 3
