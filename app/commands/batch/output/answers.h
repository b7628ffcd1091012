#pragma once

#include <fstream>
#include <vector>

#include "app/commands/batch/input/input.h"
#include "app/commands/batch/output/stamp.h"
#include "app/commands/batch/output/table_plan.h"
#include "core/function_ref.h"

namespace tarn::batch {

// How every answer's line starts.
inline constexpr std::string_view kLineStart = R"({"id":"batch_req_tarn)";

// The line that follows the answers once a table has been written from them, or with no checksum once tarn has removed
// it.
std::string table_line(std::optional<std::uint64_t> checksum);

// An index of the whole lines in an output. Of two for one request, the later counts.
class Answers {
 public:
  struct Line {
    std::uint64_t key;
    Index offset;
    std::int32_t number;
    bool has_failed;
    bool is_truncated;
    bool is_claimed = false;
  };

  Answers() = default;

  // Throws unless one job of tarn's wrote all of it. The last line may be torn.
  explicit Answers(std::string path);

  const std::string& path() const { return path_; }
  const std::optional<Stamp>& stamp() const { return stamp_; }
  const std::optional<TablePlan>& table_plan() const { return table_plan_; }
  const std::vector<std::uint64_t>& table_checksums() const { return table_checksums_; }
  bool ends_with_table() const { return ends_with_table_; }
  bool has_truncated_lines() const { return std::ranges::any_of(lines_, &Line::is_truncated); }
  bool has_superseded_lines() const { return has_superseded_lines_; }
  Index whole_bytes() const { return whole_bytes_; }  // one more than the file has, if it lacks only its last newline

  // Takes these out of the index. They stay in the file until later ones have superseded them.
  void forget(FunctionRef<bool(const Line&)> is_unwanted);

  // The line that answers this entry, if there is one.
  const Line* claim(const Entry& entry);

  // The first line that no entry has claimed, if any.
  const Line* first_stray() const;

  std::string text_of(const Line& line);
  std::string custom_id_of(const Line& line);

 private:
  bool add(const std::string& text, Index number);

  std::string path_;
  std::ifstream file_;
  std::optional<Stamp> stamp_;
  std::optional<TablePlan> table_plan_;
  std::vector<std::uint64_t> table_checksums_;
  bool ends_with_table_ = false;
  bool has_superseded_lines_ = false;
  std::vector<Line> lines_;  // by key
  Index whole_bytes_ = 0;
};

struct Found {
  Answers* output = nullptr;
  const Answers::Line* line = nullptr;
};

// Claims the entry's line in each output. An answer wins over a failure.
Found claim_in(std::span<Answers> outputs, const Entry& entry);

// In the input's order. Each entry must have an answer, unless it is past the limit.
void for_each_answer(const Source& source, std::span<Answers> outputs,
                     FunctionRef<void(const Entry&, const std::string& line)> visit);

void write_in_order(const Source& source, std::span<Answers> outputs, const std::string& path);

}  // namespace tarn::batch
