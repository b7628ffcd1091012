#include "app/commands/batch/input/input.h"

#include "app/api/common/json_writer.h"
#include "core/hash/checksum.h"
#include "models/text/tokenizer/nfc.h"

namespace tarn::batch {
namespace {

// By its place among the rows and not by its line, so that the way the file was saved cannot change its seed.
std::string row_id(Index index) { return fmt::format("row-{}", index + 1); }

table::Row named_cells(const OrderedJson& object, std::span<const std::string> names) {
  if (!object.is_object()) throw Error("it is not a JSON object", "give one for each row");
  const table::Row keys = keys_of(object);
  table::Row cells;
  for (const std::string& name : names) cells.push_back(cell_text(object[keys[table::column_named(keys, name)]]));
  return cells;
}

}  // namespace

Input::Input(const Source& source) : source_(source) {
  if (source.csv()) {
    csv_.emplace(source.path(), *source.csv());
  } else {
    json_.emplace(source.path(), source.options().encoding, source.options().is_text, source.prompt().has_value());
  }
}

std::optional<Entry> Input::next() {
  try {
    std::optional<Entry> entry = next_of_shard();
    source_.require_unchanged();
    return entry;
  } catch (const Error&) {
    source_.require_unchanged();  // the likelier cause, since a table was sound at first
    throw;
  }
}

std::optional<Entry> Input::next_of_shard() {
  // Those of other shards are read too, so that all agree on which id is the repeated one.
  while (std::optional<Entry> entry = csv_ ? next_csv_row() : next_object()) {
    if (!source_.options().shard.has(entries_++)) continue;
    entry->is_past_limit = own_entries_++ >= source_.options().limit;
    return entry;
  }
  return {};
}

std::optional<Entry> Input::next_csv_row() {
  const std::optional<table::Row> row = csv_->next();
  if (!row) return {};
  Entry entry = {.place = fmt::format("line {}", csv_->line()), .custom_id = row_id(entries_), .row = *row};
  fill_template(entry, source_.csv()->named_cells(*row));
  return entry;
}

std::optional<Entry> Input::next_object() {
  std::optional<Entry> entry = json_->next();
  if (!entry || !source_.prompt() || entry->failure) return entry;
  if (member(entry->row, "custom_id").is_null()) entry->custom_id = row_id(entries_);
  try {
    fill_template(*entry, named_cells(entry->row, source_.prompt()->names()));
  } catch (const Error& error) {
    entry->failure = error.with_code(ErrorCode::kInvalidRequest);
  }
  return entry;
}

// The key leaves out the template, which `merge` is not given, and the columns that it does not name.
void Input::fill_template(Entry& entry, table::Row cells) const {
  Checksum key = Checksum().add(entry.custom_id);
  for (std::string& cell : cells) {
    cell = to_nfc(with_plain_newlines(cell));  // as Windows and macOS save the same text differently
    key.add(cell);
  }
  entry.key = key.value();
  entry.request = api::object_of({{"prompt", source_.prompt()->render(cells)}});
}

}  // namespace tarn::batch
