#include "models/hub/hub_settings.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>

#include "core/error.h"
#include "core/strings.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

fs::path setting(const char* variable, const fs::path& fallback) {
  const std::string value = environment(variable);
  if (value.starts_with("~/")) return home_folder() + value.substr(1);
  return value.empty() ? fallback : fs::path(value);
}

bool is_on(const char* variable) {
  return contains(std::array{"1", "on", "yes", "true"}, ascii_lower(environment(variable)));
}

double seconds_in(const char* variable, double fallback, double least) {
  constexpr double kWeek = 7 * 24 * 3600;
  const std::string value = environment(variable);
  const std::optional<double> seconds = value.empty() ? fallback : number_in<double>(trim(value));
  if (seconds >= least && seconds <= kWeek) return *seconds;
  throw Error(fmt::format("{} is '{:.80}'", variable, value),
              fmt::format("set it to a number of seconds from {:g} to {:g}", least, kWeek));
}

fs::path hf_home() { return setting("HF_HOME", setting("XDG_CACHE_HOME", home_folder() + "/.cache") / "huggingface"); }

}  // namespace

// Services and cron jobs may run without HOME.
std::string home_folder() {
  if (std::string home = environment("HOME"); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user == nullptr ? "." : user->pw_dir;
}

fs::path hub_cache_folder() {
  return fs::absolute(setting("HF_HUB_CACHE", setting("HUGGINGFACE_HUB_CACHE", hf_home() / "hub")));
}

std::string hub_endpoint() {
  const std::string endpoint = environment("HF_ENDPOINT");
  return endpoint.empty() ? "https://huggingface.co" : endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
}

std::string hub_token() {
  std::string token;
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return token;
  std::istringstream(environment("HF_TOKEN") + " " + environment("HUGGING_FACE_HUB_TOKEN")) >>
      token;  // a pasted one may end in a line break
  if (token.empty()) std::ifstream(setting("HF_TOKEN_PATH", hf_home() / "token")) >> token;
  return token;
}

bool hub_is_offline() {
  return is_on(environment("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE");
}

double hub_retry_seconds() { return seconds_in("TARN_RETRY_SECONDS", 120, 0); }

double hub_timeout_seconds() { return seconds_in("HF_HUB_DOWNLOAD_TIMEOUT", 60, 0.1); }

}  // namespace tarn
