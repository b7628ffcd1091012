#include "app/commands/batch/output/destination.h"

#include <filesystem>

#include "app/cli/file_uses.h"
#include "app/commands/batch/output/answer_table.h"
#include "app/table/file_kind.h"
#include "core/os/atomic_file.h"

namespace tarn::batch {

Destination::Destination(std::string path, bool overwrites)
    : path_(std::move(path)),
      is_table_(overwrites ? table::has_table_name(path_) : is_table_output(path_)),
      lines_(std::in_place, is_table_ ? answers_path_for(path_) : path_) {
  if (is_table_) {
    cli::claim_output("the table's answers", lines_->path());
    check_writable(path_);
  }
  if (!lines_->is_file() || overwrites) return;
  try {
    earlier_ = Answers(lines_->path());
  } catch (const Error& error) {
    throw error.with_remedy(error.remedy() + ", or give --overwrite");
  }
  if (is_table_) require_unedited_table(path_, earlier_, "move it away, or give another -o, or --overwrite");
}

void Destination::begin(bool has_work) {
  if (has_work || earlier_.has_superseded_lines() || !earlier_.stamp()) remove_table();
  lines_->keep(earlier_.whole_bytes());
}

void Destination::finish(const Source& source, const TablePlan& plan, bool is_in_order) {
  lines_->sync();
  source.require_unchanged();
  const std::string lines_path = lines_->path();
  // The order of a table's own lines does not matter.
  const bool needs_rewriting = earlier_.has_superseded_lines() || (!is_in_order && !is_table_);
  earlier_ = {};
  if (needs_rewriting) {
    Answers all(lines_path);
    write_in_order(source, {&all, 1}, lines_path);
  }
  if (!is_table_) return;
  if (needs_rewriting) lines_.emplace(lines_path);
  Answers all(lines_path);
  lines_->keep(all.whole_bytes());
  write_table(source, {&all, 1}, plan, path_, [&](std::uint64_t checksum) {
    if (!all.ends_with_table() || all.table_checksums().back() != checksum) lines_->append(table_line(checksum));
    lines_->sync();
  });
}

// A link to it stays.
void Destination::remove_table() const {
  std::error_code ignored;
  if (is_table_ && file_version(path_)) std::filesystem::remove(std::filesystem::canonical(path_, ignored), ignored);
}

}  // namespace tarn::batch
