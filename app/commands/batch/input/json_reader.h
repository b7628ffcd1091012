#pragma once

#include "app/commands/batch/input/entry.h"
#include "app/commands/batch/input/id_set.h"
#include "app/terminal/line_reader.h"

namespace tarn::batch {

// The entries of JSON lines, of a JSON array, or with `is_text` of a prompt a line.
class JsonReader {
 public:
  // With `has_rows`, each value goes into Entry::row, and the entry has no request yet.
  JsonReader(const std::string& path, const std::string& encoding, bool is_text, bool has_rows)
      : reader_(path, encoding), is_text_(is_text), has_rows_(has_rows) {}

  std::optional<Entry> next();

  // Whether next() is unlikely to wait for whoever writes to a pipe.
  bool is_ready() const { return reader_.is_ready(); }

 private:
  void detect_array();
  std::optional<std::string> next_element();
  Entry parse(const std::string& text);

  LineReader reader_;
  bool is_text_;
  bool has_rows_;
  bool is_at_start_ = true;
  bool is_in_array_ = false;
  bool is_element_ = false;   // of the latest text
  bool is_unclosed_ = false;  // the array
  Index number_ = 0;
  IdSet ids_;
};

}  // namespace tarn::batch
