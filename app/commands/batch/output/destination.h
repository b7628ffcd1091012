#pragma once

#include "app/commands/batch/output/answers.h"
#include "app/commands/batch/output/output.h"

namespace tarn::batch {

// A job's -o, with the answers of its earlier runs. A table cannot be added to row by row and still be whole, nor hold
// a stamp, so its lines go to a file beside it, from which it is written at the end.
class Destination {
 public:
  // Takes the lock, and throws if the files are not tarn's to write. Changes nothing.
  Destination(std::string path, bool overwrites);

  bool is_table() const { return is_table_; }
  Output& lines() { return *lines_; }
  Answers& earlier() { return earlier_; }

  // Whether an earlier run finished, and its table has since been deleted or moved.
  bool is_table_gone() const { return is_table_ && earlier_.ends_with_table() && !file_version(path_); }

  // From here on the files change. A table that is about to be out of date goes, so that none takes it for the result.
  void begin(bool has_work);

  // Once every entry has its line. `is_in_order` is whether the earlier lines were those of the first entries.
  void finish(const Source& source, const TablePlan& plan, bool is_in_order);

 private:
  std::string path_;
  bool is_table_;
  std::optional<Output> lines_;
  Answers earlier_;
};

}  // namespace tarn::batch
