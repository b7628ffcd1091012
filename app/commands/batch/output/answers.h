#pragma once

#include <fstream>
#include <vector>

#include "app/commands/batch/input/input.h"
#include "app/commands/batch/output/stamp.h"

namespace tarn::batch {

// An index of the whole lines in an output.
class Answers {
 public:
  struct Line {
    std::uint64_t key;
    Index offset;
    std::int32_t number;
    bool has_failed;
    bool is_claimed = false;
  };

  Answers() = default;

  // Throws unless one job of tarn's wrote all of it. The last line may be torn.
  explicit Answers(std::string path);

  const std::string& path() const { return path_; }
  const std::optional<Stamp>& stamp() const { return stamp_; }
  Index size() const { return std::ssize(lines_); }
  Index whole_bytes() const { return whole_bytes_; }  // one more than the file has, if it lacks only its last newline

  // The line that answers this entry, if there is one.
  const Line* claim(const Entry& entry);

  // The number of the first line that no entry has claimed.
  std::optional<Index> first_stray() const;

  std::string text_of(const Line& line);

 private:
  bool add(const std::string& text, Index number);

  std::string path_;
  std::ifstream file_;
  std::optional<Stamp> stamp_;
  std::vector<Line> lines_;  // by key
  Index whole_bytes_ = 0;
};

struct Found {
  Answers* output = nullptr;
  const Answers::Line* line = nullptr;
};

// Claims the entry's line in each output. An answer wins over a failure.
Found claim_in(std::span<Answers> outputs, const Entry& entry);

// Writes the answers to the input's entries, in its order. Each must have one.
void write_in_order(const Source& source, std::span<Answers> outputs, const std::string& path);

}  // namespace tarn::batch
