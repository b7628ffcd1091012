#pragma once

#include "app/commands/batch/input/json_reader.h"
#include "app/commands/batch/input/source.h"

namespace tarn::batch {

// One pass over the entries of a source's shard.
class Input {
 public:
  explicit Input(const Source& source);

  // Throws if the file has changed, rather than give an entry that is part old and part new.
  std::optional<Entry> next();

  // Whether next() is unlikely to wait for whoever writes to a pipe.
  bool is_ready() const { return !json_ || json_->is_ready(); }

 private:
  std::optional<Entry> next_of_shard();
  std::optional<Entry> next_csv_row();
  std::optional<Entry> next_object();
  void fill_template(Entry& entry, table::Row cells) const;

  const Source& source_;
  std::optional<JsonReader> json_;  // one of these two
  std::optional<table::CsvRows> csv_;
  Index entries_ = 0;  // of all shards
  Index own_entries_ = 0;
};

}  // namespace tarn::batch
