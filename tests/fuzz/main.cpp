// One program for all targets. TARN_FUZZ_TARGET chooses, and TARN_FUZZ_FOLDER is where files go; run.py sets both.
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <map>

#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "tests/fuzz/targets.h"

namespace tarn::fuzz {

std::vector<std::string_view> parts_of(std::string_view input, size_t count) {
  constexpr std::string_view kBetween = "\n~~~~\n";
  std::vector<std::string_view> parts;
  while (parts.size() + 1 < count) {
    parts.push_back(input.substr(0, input.find(kBetween)));
    input.remove_prefix(std::min(parts.back().size() + kBetween.size(), input.size()));
  }
  parts.push_back(input);
  return parts;
}

const std::filesystem::path& folder() {
  static const std::filesystem::path path = environment("TARN_FUZZ_FOLDER") + "/input";
  return path;
}

std::string write(const std::string& name, std::string_view bytes) {
  require(bool(std::ofstream(folder() / name, std::ios::binary) << bytes), "the folder can be written to");
  return folder() / name;
}

std::string sound_model() { return folder().parent_path() / "model.gguf"; }

void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", property);
  std::abort();
}

}  // namespace tarn::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  namespace fuzz = tarn::fuzz;
  static const auto target =
      std::map<std::string, void (*)(std::string_view)>{
          {"gguf", fuzz::gguf},           {"safetensors", fuzz::safetensors},
          {"tokenizer", fuzz::tokenizer}, {"jinja", fuzz::jinja},
          {"schema", fuzz::schema},       {"batch", fuzz::batch},
          {"chat", fuzz::chat},           {"snapshot", fuzz::snapshot},
          {"trace", fuzz::trace},         {"http", fuzz::http_routes},
          {"calls", fuzz::calls},         {"markdown", fuzz::markdown},
      }
          .at(tarn::environment("TARN_FUZZ_TARGET"));
  tarn::log::set_level(tarn::log::Level::kError);
  std::filesystem::remove_all(fuzz::folder());
  std::filesystem::create_directory(fuzz::folder());
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const tarn::Error&) {
    return 0;
  }
  return 0;
}
