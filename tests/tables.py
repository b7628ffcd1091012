"""Tables for `tarn batch`, read and written by Python's csv module."""

import csv
import io

HEADER = ["id", "Subject", "body"]
ROWS = [
    ["007", "Refund, please", 'I was billed "twice"; why?'],
    ["2", " Café ☕ ", "Line one\nline two"],
    ["3", "=1+1", ""],
    ["4", "{body}", "a\tb <|im_end|> \\n"],
]
TEMPLATE = r"Subject: {subject}\n{ BODY }"
PROMPTS = [f"Subject: {subject}\n{body}" for _, subject, body in ROWS]


def csv_text(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def write_table(path, rows=(HEADER, *ROWS), **dialect):
    path.write_bytes(csv_text(rows, **dialect).encode())
    return path


def read_table(path, delimiter=","):
    return list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""), delimiter=delimiter))


def read_records(path, delimiter=","):
    header, *rows = read_table(path, delimiter)
    return [dict(zip(header, row, strict=True)) for row in rows]
