#include "app/commands/batch/output/destination.h"

#include <filesystem>

#include "app/cli/file_uses.h"
#include "app/commands/batch/output/answer_table.h"
#include "app/table/file_kind.h"
#include "core/os/atomic_file.h"

namespace tarn::batch {
namespace {

// Takes from the group and from others what they may not do with `model`.
void narrow_permissions(const std::string& path, const std::string& model) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::perms denied = ~fs::status(model, ignored).permissions() & (fs::perms::group_all | fs::perms::others_all);
  if (file_version(path)) fs::permissions(path, denied, fs::perm_options::remove, ignored);
}

}  // namespace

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
  lines_->keep(earlier_.whole_bytes());
  if (!is_table_ || !(has_work || earlier_.has_superseded_lines() || !earlier_.stamp())) return;
  if (earlier_.ends_with_table()) lines_->append(table_line({}));
  if (!file_version(path_)) return;
  // The lines keep a private table's permissions for the next one. A link to the table stays.
  narrow_permissions(lines_->path(), path_);
  std::error_code ignored;
  std::filesystem::remove(std::filesystem::canonical(path_, ignored), ignored);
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
  require_unedited_table(path_, all, "move it away, and run the same command again; the answers are kept");
  const bool is_new = !file_version(path_);
  write_table(source, {&all, 1}, plan, path_, [&](std::uint64_t checksum) {
    if (!all.ends_with_table() || all.table_checksums().back() != checksum) lines_->append(table_line(checksum));
    lines_->sync();
  });
  if (is_new) narrow_permissions(path_, lines_path);
}

}  // namespace tarn::batch
