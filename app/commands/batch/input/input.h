#pragma once

#include "app/api/errors.h"
#include "app/commands/batch/input/id_set.h"
#include "app/commands/batch/input/shard.h"
#include "app/terminal/line_reader.h"
#include "app/terminal/streams.h"
#include "core/strings.h"
#include "models/io/common/json_file.h"

namespace tarn::batch {

// One request of the input, or a line that should have been one.
struct Entry {
  std::string place;  // as in "line 3"
  std::string custom_id;
  OrderedJson request;
  std::optional<Error> failure;
  std::uint64_t key = 0;  // of its id and content, however the file spells them; unique within a file
  api::Dialect dialect = api::Dialect::kOpenAi;  // whose batch format the line has, and so its answer
};

struct Source {
  std::string path;
  bool is_text;  // a prompt a line
  Shard shard = {};

  // Whether it can be read more than once.
  bool is_file() const;
};

// The entries of one shard, from JSON lines, a JSON array or plain text.
class Input {
 public:
  explicit Input(const Source& source) : source_(source), reader_(source.path) {}

  std::optional<Entry> next();

  // Whether next() is unlikely to wait for whoever writes to a pipe.
  bool is_ready() const { return reader_.is_ready(); }

 private:
  std::optional<std::string> next_text();
  void detect_array();
  std::optional<std::string> next_element();
  Entry parse(const std::string& text);

  Source source_;
  LineReader reader_;
  bool is_at_start_ = true;
  bool is_in_array_ = false;
  bool is_element_ = false;   // of the latest text
  bool is_unclosed_ = false;  // the array
  Index number_ = 0;
  Index requests_ = 0;  // of all shards
  IdSet ids_;
};

}  // namespace tarn::batch
