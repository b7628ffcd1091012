#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "core/basics.h"
#include "core/error.h"
#include "core/os/descriptor.h"
#include "models/io/common/user_json.h"

// Standard input and output, and the files that stand in for them.
namespace tarn {

// Whoever was reading standard output has gone, which is no failure.
struct OutputClosed : std::exception {};

// Standard input or output has failed, so there is no going on.
struct StreamError : Error {
  using Error::Error;
  explicit StreamError(const Error& error) : Error(error) {}
};

// Of a text that is held whole: a file, or one line of it.
inline constexpr Index kMaxTextBytes = 256 * kMiB;

// Gives any that are closed a stand-in. Otherwise a file would get that number, and with it text that is not meant for
// it.
void occupy_standard_streams();

// Unbuffered.
void write_output(std::string_view bytes);

// For text from a model, which must not be able to drive a terminal.
void write_text(std::string_view text);

void write_json(const OrderedJson& document);

// To standard error, as it is.
void write_aside(std::string_view bytes);

// In these, the path "-" is standard input.
std::string input_name(const std::string& path);
Descriptor open_input(const std::string& path);
std::string read_input(const std::string& path);
std::string read_text_file(const std::string& path);  // decoded; throws if it is not text
OrderedJson read_user_json(const std::string& path);

std::string read_some(const Descriptor& file, std::string_view name);  // empty at the end
std::string read_all(const Descriptor& file, std::string_view name);

bool input_is_terminal();
bool output_is_terminal();
bool errors_go_to_terminal();

}  // namespace tarn
