#include "app/commands/batch/input/source.h"

#include "app/commands/batch/input/json_reader.h"
#include "app/table/file_kind.h"
#include "app/table/header_search.h"
#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/strings.h"

namespace tarn::batch {

Source::Source(SourceOptions options, bool is_read_again) : options_(std::move(options)) {
  if (options_.path != "-") version_ = file_version(options_.path);
  if (!version_ && (is_read_again || options_.prompt_template)) spool_.emplace(options_.path);
  if (!can_be_read_again()) return;
  at_place(input_name(options_.path), [&] {
    table::refuse_binary_table(path());
    if (!options_.encoding.empty() && table::byte_order_mark(path()) == table::ByteOrderMark::kUtf8 &&
        LineReader(path(), options_.encoding).next() != LineReader(path()).next())
      throw Error(fmt::format("its byte order mark says that it is UTF-8, and not {}", options_.encoding),
                  "drop --encoding");
    if (options_.prompt_template) read_table();
  });
  if (!prompt_ && !options_.is_text && table::has_table_name(options_.path) && !is_json()) {
    throw UsageError(At(options_.path), "a table needs a prompt template",
                     "give one that names its columns, with -f FILE or as in -p 'Summarize: {body}'");
  }
}

void Source::require_unchanged() const {
  // A file that is only gone can still be read to its end.
  if (!version_ || file_version(options_.path).value_or(*version_) == version_) return;
  throw Error(At(options_.path), "it changed while the job ran, so answers may be missing",
              "run the same command again, which keeps the answers so far");
}

// Whatever its name, which a pipe lacks. A header may start with a bracket too, as in [id].
bool Source::is_json() const {
  constexpr size_t kEnough = 2;
  LineReader reader(path(), options_.encoding);
  std::string start;
  while (start.size() < kEnough && reader.peek(0)) start += trim(reader.take(1));
  const std::string name = ascii_lower(options_.path);
  return start.starts_with('{') || start == "[{" || start == "[]" || name.ends_with(".jsonl") ||
         name.ends_with(".json");
}

// Those of the first object that has all that the template names.
table::Row Source::find_keys() const {
  table::HeaderSearch search(*options_.prompt_template);
  JsonReader reader(path(), options_.encoding, options_.is_text, /*has_rows=*/true);
  std::optional<Error> first_failure;
  for (Index count = 0; count < table::HeaderSearch::kMaxRows; ++count) {
    const std::optional<Entry> entry = reader.next();
    if (!entry) break;
    if (count == 0 && entry->failure) first_failure = entry->failure->within(entry->place);
    if (table::Row keys = keys_of(entry->row); search.is_header(keys)) return keys;
  }
  throw first_failure.value_or(search.failure());
}

void Source::read_table() {
  const std::string& text = *options_.prompt_template;
  if (!options_.is_text && !is_json()) csv_ = table::find_layout(path(), options_.encoding, text);
  for (const std::string& miss : prompt_.emplace(text, csv_ ? csv_->header : find_keys()).near_misses())
    log::warn("{{{:.80}}} in the prompt template names no column, and stays as it is", miss);
}

}  // namespace tarn::batch
