#pragma once

#include <string>

// Keeps a command from writing over a file that it reads, or over another of its outputs, under whatever name.
//
// The parser notes the value of every flag whose kind is a path, and open_model() notes a model's files. So a command
// has only to claim each output before it writes there. Devices and pipes may be shared.
namespace tarn::cli {

// `user` is a flag's long name, or else words for an error, such as "standard input". These throw if an output has
// claimed the file.
void note_file(const std::string& user, const std::string& path);
void note_model_files(const std::string& user, const std::string& path);  // of a model or an adapter
void note_plugin(const std::string& allocator);                           // if that is one

// Throws if any other user has the file, or if it is among Ollama's. "-" is standard output.
void claim_output(const std::string& user, const std::string& path);

}  // namespace tarn::cli
