#pragma once

#include "app/commands/batch/input/shard.h"
#include "app/table/csv_layout.h"
#include "app/table/prompt_template.h"
#include "core/os/file_version.h"

namespace tarn::batch {

struct SourceOptions {
  std::string path;
  bool is_text = false;  // a prompt a line
  std::string encoding = {};
  std::optional<std::string> prompt_template = {};  // it makes each row of a table a request
  Shard shard = {};
  Index limit = kUnlimited;  // the entries of the shard that are to be answered
};

// A job's input, once its format is known. Input reads it.
class Source {
 public:
  // A pipe is copied first if it `is_read_again`, or holds a table.
  Source(SourceOptions options, bool is_read_again);

  const SourceOptions& options() const { return options_; }
  std::string path() const { return spool_ ? spool_->path() : options_.path; }
  bool can_be_read_again() const { return spool_ || version_; }

  const std::optional<table::PromptTemplate>& prompt() const { return prompt_; }
  const std::optional<table::CsvLayout>& csv() const { return csv_; }  // none for JSON and text

  // Throws if the file has been written to or replaced since it was first read.
  void require_unchanged() const;

 private:
  bool is_json() const;
  table::Row find_keys() const;
  void read_table();

  SourceOptions options_;
  std::optional<FileVersion> version_;  // of a regular file
  std::optional<Spool> spool_;
  std::optional<table::PromptTemplate> prompt_;
  std::optional<table::CsvLayout> csv_;
};

}  // namespace tarn::batch
