#pragma once

#include "app/commands/batch/output/answers.h"

namespace tarn::batch {

// Whether this output is a table. One that already holds lines of tarn's, as earlier versions wrote under any name, is
// not.
bool is_table_output(const std::string& path);

// Where the lines of a job are kept whose output is this table.
std::string answers_path_for(const std::string& table_path);

// Throws if there is a file at `path` other than a table that tarn wrote from these answers, as it wrote it.
void require_unedited_table(const std::string& path, const Answers& answers, const std::string& remedy);

// The input's columns and the answers', with a row for each entry that has one. The file appears only once it is whole,
// and `before_it_appears` is given its checksum.
void write_table(const Source& source, std::span<Answers> outputs, const TablePlan& plan, const std::string& path,
                 FunctionRef<void(std::uint64_t)> before_it_appears);

}  // namespace tarn::batch
