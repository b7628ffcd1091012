#include "app/commands/batch/output/answer_table.h"

#include <set>

#include "app/commands/batch/output/outcome.h"
#include "app/table/csv_writer.h"
#include "app/table/file_kind.h"
#include "core/hash/checksum.h"
#include "core/log.h"
#include "core/os/atomic_file.h"
#include "core/strings.h"

namespace tarn::batch {
namespace {

using table::Row;

const OrderedJson& row_of(const Entry& entry) { return entry.row.is_null() ? entry.request : entry.row; }

// For JSON, every key of any object, as they first appear.
Row input_columns(const Source& source) {
  if (source.csv()) return source.csv()->header;
  Row columns;
  std::set<std::string> seen;
  for (Input input(source); const std::optional<Entry> entry = input.next();) {
    for (std::string& key : keys_of(row_of(*entry))) {
      if (seen.insert(key).second) columns.push_back(std::move(key));
    }
  }
  return columns;
}

Row input_cells(const Source& source, const Row& columns, const Entry& entry) {
  if (source.csv()) return entry.row.get<Row>();
  Row cells;
  for (const std::string& column : columns) cells.push_back(cell_text(member(row_of(entry), column)));
  return cells;
}

Row answer_columns(const TablePlan& plan) {
  Row columns = plan.fields.empty() ? Row{"answer"} : plan.fields;
  if (plan.has_labels) columns.emplace_back("confidence");
  for (const std::string& field : plan.scored) columns.push_back(field + "_confidence");
  columns.insert(columns.end(), {"finish_reason", "error"});
  return columns;
}

std::string confidence_cell(const Json& share) {
  return share.is_number() ? fmt::format("{:.6f}", share.get<double>()) : "";
}

Row answer_cells(const TablePlan& plan, const Outcome& outcome) {
  const std::optional<OrderedJson> value = plan.has_schema ? outcome.value() : std::nullopt;
  Row cells;
  if (plan.fields.empty()) cells.push_back(value && value->is_string() ? cell_text(*value) : outcome.answer);
  for (const std::string& field : plan.fields) cells.push_back(value ? cell_text(member(*value, field)) : "");
  if (plan.has_labels) cells.push_back(confidence_cell(outcome.confidence));
  for (const std::string& field : plan.scored) cells.push_back(confidence_cell(member(outcome.confidence, field)));
  cells.push_back(outcome.finish_reason);
  const bool lacks_fields = !plan.fields.empty() && !(value && value->is_object());
  cells.push_back(
      outcome.error.value_or(lacks_fields ? "the answer is not a whole JSON object: " + outcome.answer : ""));
  return cells;
}

// Most readers of tables would lose one of two columns with the same name.
Row joined_header(Row header, const Row& added, char separator) {
  std::set<std::string> taken;
  for (const std::string& name : header) taken.insert(table::folded_name(name));
  for (const std::string& name : added) {
    std::string unique = name;
    for (Index n = 2; !taken.insert(table::folded_name(unique)).second; ++n) unique = fmt::format("{}_{}", name, n);
    if (unique != name) log::info("the table has a column '{}' already, so the new one is '{}'", name, unique);
    header.push_back(table::inert_cell(unique, separator));
  }
  return header;
}

char separator_for(const Source& source, const std::string& path) {
  if (ascii_lower(path).ends_with(".tsv")) return '\t';
  const bool is_from_csv =
      source.csv() && (source.csv()->separator != '\t' || ascii_lower(source.options().path).ends_with(".csv"));
  return is_from_csv ? source.csv()->separator : ',';
}

// Excel reads UTF-8 rightly only after a byte order mark, and some scripts only without one. An input that has one, or
// is in another encoding, has most likely come from Excel.
bool wants_byte_order_mark(const Source& source) {
  const std::string encoding = ascii_lower(source.options().encoding);
  return table::byte_order_mark(source.path()) != table::ByteOrderMark::kNone ||
         !(encoding.empty() || encoding == "utf-8" || encoding == "utf8");
}

std::uint64_t checksum_of_lines(const std::string& path) {
  Checksum sum;
  std::ifstream file(path, std::ios::binary);
  for (std::string line; std::getline(file, line);) sum.add(line);
  return sum.value();
}

}  // namespace

bool is_table_output(const std::string& path) {
  if (!table::has_table_name(path)) return false;
  std::string start(kLineStart.size(), '\0');
  if (file_version(path)) std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start != kLineStart;
}

std::string answers_path_for(const std::string& table_path) { return table_path + ".answers"; }

void require_unedited_table(const std::string& path, const Answers& answers, const std::string& remedy) {
  const std::optional<FileVersion> file = file_version(path);
  if (!file || file->size == 0 || contains(answers.table_checksums(), checksum_of_lines(path))) return;
  throw Error(At(path),
              !answers.stamp() && answers.table_checksums().empty()
                  ? fmt::format("the file exists, and {} does not say that this job wrote it", answers_path_for(path))
                  : "something other than tarn has written to it",
              remedy);
}

void write_table(const Source& source, std::span<Answers> outputs, const TablePlan& plan, const std::string& path,
                 FunctionRef<void(std::uint64_t)> before_it_appears) {
  AtomicFile file(path);
  Checksum sum;
  const auto write = [&](std::string_view text) {
    file.write(text);
    for (const std::string_view line : split(text.substr(0, text.size() - 1), '\n')) sum.add(line);
  };
  const char separator = separator_for(source, path);
  const Row columns = input_columns(source);
  const std::string header = table::csv_line(joined_header(columns, answer_columns(plan), separator), separator);
  write((wants_byte_order_mark(source) ? "\uFEFF" : "") + header);
  for_each_answer(source, outputs, [&](const Entry& entry, const std::string& line) {
    Row cells = input_cells(source, columns, entry);
    for (const std::string& cell : answer_cells(plan, Outcome(parse_output_line(line))))
      cells.push_back(table::inert_cell(cell, separator));
    write(table::csv_line(cells, separator));
  });
  before_it_appears(sum.value());
  file.commit();
}

}  // namespace tarn::batch
