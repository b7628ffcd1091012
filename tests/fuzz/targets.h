#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tarn::fuzz {

// Each may throw an Error for its input, and nothing else.
void gguf(std::string_view input);
void safetensors(std::string_view input);
void tokenizer(std::string_view input);
void jinja(std::string_view input);
void schema(std::string_view input);
void calls(std::string_view input);
void batch(std::string_view input);
void http_routes(std::string_view input);
void chat(std::string_view input);
void snapshot(std::string_view input);
void markdown(std::string_view input);
void trace(std::string_view input);

// An input of several files has a line of four tildes between them. There are always `count` parts, of which the last
// may be empty.
std::vector<std::string_view> parts_of(std::string_view input, size_t count);

// The folder that the files below go to. It is emptied before each input.
const std::filesystem::path& folder();
std::string write(const std::string& name, std::string_view bytes);

// A sound model, which tests/fuzz/run.py provides.
std::string sound_model();

// Ends the process, which the fuzzer reports as a finding.
void require(bool holds, const char* property);

}  // namespace tarn::fuzz
