#include "models/hub/hub_client.h"

#include <cmath>
#include <utility>

#include "core/strings.h"
#include "models/hub/hub_settings.h"
#include "models/io/common/json_file.h"

namespace tarn {
namespace {

Error gated(const std::string& id) {
  const std::string page = fmt::format("{}/{}", hub_endpoint(), id);
  if (hub_token().empty())
    return Error("the model is gated", fmt::format("accept its terms at {}, and set HF_TOKEN", page));
  return Error("the model is gated, and your token has no access to it",
               fmt::format("renew it, or ask for access at {}", page));
}

bool is_transient(const HttpResponse& response) {
  return response.status == 408 || response.status == 429 || response.status >= 500;
}

std::string describe_status(const HttpResponse& response) {
  const std::string message = response.header("x-error-message");
  return fmt::format("the hub answered with HTTP {}{}{:.200}", response.status, message.empty() ? "" : ": ", message);
}

TransientError refusal_for_now(const HttpResponse& response) {
  const double wait = response.retry_after();
  const std::string when = wait == 0    ? "later"
                           : wait < 600 ? fmt::format("in {:g} s", std::ceil(wait))
                                        : fmt::format("in {:g} minutes", std::ceil(wait / 60));
  const bool is_limited = response.status == 429;
  const char* other_way = is_limited && hub_token().empty() ? ", or set HF_TOKEN for a higher limit" : "";
  return TransientError(Error(is_limited ? "the hub's rate limit is reached" : describe_status(response),
                              fmt::format("try again {}, which resumes{}", when, other_way)),
                        wait);
}

Error refusal(const HttpResponse& response, const std::string& id) {
  const std::string code = response.header("x-error-code");
  const std::string message = response.header("x-error-message");
  const bool has_token = !hub_token().empty();
  if (response.status == 401 && has_token && (code.empty() || message.starts_with("Invalid credentials"))) {
    return Error("the hub rejects your token as invalid", "correct or unset HF_TOKEN, or run `hf auth login` again");
  }
  if (code == "GatedRepo") return gated(id);
  // To a stranger, the hub answers alike for a private repository and for none.
  if (code == "RepoNotFound" || (code.empty() && (response.status == 401 || response.status == 404))) {
    return Error("no such file or folder, and no such model on the hub",
                 fmt::format("check the name{}",
                             has_token ? ", and that your token may read it" : ", or set HF_TOKEN if it is private"));
  }
  return Error(describe_status(response), "check the name, HF_TOKEN and HF_ENDPOINT");
}

HttpResponse get(const std::string& url, const std::string& id, Index first_byte, BodyReceiver on_data) {
  const auto send = [&](const std::string& token) {
    HttpResponse response = http_get({url, token, first_byte, hub_timeout_seconds()}, on_data);
    if (is_transient(response)) throw refusal_for_now(response);
    return response;
  };
  // The address of a listing's next page is the server's choice.
  const std::string token = url.starts_with(hub_endpoint() + "/") ? hub_token() : "";
  HttpResponse response = send(token);
  if (response.status / 100 == 2) return response;
  // A saved token expires, and a public model needs none.
  if (response.status == 401 && !token.empty()) {
    if (HttpResponse open = send(""); open.status / 100 == 2) return open;
  }
  throw refusal(response, id);
}

TransientError ended_early(const std::string& url) {
  return TransientError(cannot_fetch(url, "the connection closed early"));
}

Error odd_answer(std::string_view what) {
  return Error(fmt::format("the hub's answer {}", what), "check HF_ENDPOINT and any proxy");
}

struct JsonAnswer {
  Json body;
  std::string links;
};

JsonAnswer ask(const std::string& url, const std::string& id) {
  std::string body;
  const HttpResponse response = get(url, id, 0, [&](Index /*offset*/, std::string_view bytes) {
    body += bytes;
    if (std::ssize(body) > 64 * kMiB) throw odd_answer("does not end");
  });
  try {
    return {parse_json(body), response.header("link")};
  } catch (const Error&) {
    const bool starts_as_json = body.empty() || body[0] == '{' || body[0] == '[';
    if (starts_as_json && !response.marks_its_end()) throw ended_early(url);
    throw odd_answer("is not JSON");
  }
}

// From a header like `<https://…>; rel="next"`.
std::string next_page(std::string_view links) {
  for (const std::string_view link : split(links, '<')) {
    if (link.find("rel=\"next\"") == std::string_view::npos) continue;
    const std::string_view url = link.substr(0, link.find('>'));
    if (!url.starts_with("https://") && !url.starts_with("http://")) throw odd_answer("goes on at no web address");
    return std::string(url);
  }
  return "";
}

void check_hash(const std::string& hash) {
  if (!is_hash(hash)) throw odd_answer(fmt::format("has '{:.80}' where a hash belongs", hash));
}

bool stays_in_folder(std::string_view path) {
  const auto is_plain = [](std::string_view part) { return !part.empty() && part != "." && part != ".."; };
  return !contains(path, '\0') && std::ranges::all_of(split(path, '/'), is_plain);
}

std::optional<RemoteFile> listed_file(const Json& entry) {
  const auto name = field<std::string>(entry, "path", "");
  if (member(entry, "type") != "file" || !stays_in_folder(name)) return {};
  const Json& stored = member(entry, "lfs").is_null() ? entry : member(entry, "lfs");
  return RemoteFile{name, field<std::string>(stored, "oid", ""), field<Index>(stored, "size", -1)};
}

}  // namespace

RemoteRepo::RemoteRepo(const HubName& name, std::string commit, double retry_seconds)
    : id_(name.id()), commit_(std::move(commit)), retry_seconds_(retry_seconds) {
  bool has_asked = false;
  const auto ask_with_retries = [&](const std::string& url) {
    std::optional<JsonAnswer> answer;
    Backoff(retry_seconds).run([&] {
      const bool is_first = !std::exchange(has_asked, true);
      try {
        answer = ask(url, id_);
      } catch (const Unreachable& error) {
        if (is_first) throw Error(error.cause(), error.remedy());  // the machine is offline, and waiting is no use
        throw;
      }
    });
    return std::move(*answer);
  };
  const std::string api = fmt::format("{}/api/models/{}", hub_endpoint(), id_);
  if (commit_.empty()) {
    commit_ = field<std::string>(ask_with_retries(api + "/revision/main").body, "sha", "");
    check_hash(commit_);
  }
  std::string url = fmt::format("{}/tree/{}?recursive=true", api, commit_);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == 1000) throw odd_answer("does not end");
    const JsonAnswer page = ask_with_retries(url);
    for (const Json& entry : page.body) {
      if (const std::optional<RemoteFile> file = listed_file(entry)) files_[file->name] = *file;
    }
    url = next_page(page.links);
  }
}

std::vector<std::string> RemoteRepo::names() const {
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const auto& [name, file] : files_) names.push_back(name);
  return names;
}

const RemoteFile& RemoteRepo::file(const std::string& name) const {
  if (!has(name)) throw Error(fmt::format("the repository lacks {}", name), "choose another");
  const RemoteFile& file = files_.at(name);
  // A repository that is closed to this user is listed with its hashes masked.
  if (file.hash.starts_with('*')) throw gated(id_);
  check_hash(file.hash);
  if (file.size < 0 || file.size > Index{1} << 46) throw odd_answer(fmt::format("has no likely size for {}", name));
  return file;
}

void RemoteRepo::read(const RemoteFile& file, Index first_byte, BodyReceiver on_data) const {
  const std::string url = fmt::format("{}/{}/resolve/{}/{}", hub_endpoint(), id_, commit_, percent_encode(file.name));
  Index end = 0;
  const HttpResponse response = get(url, id_, first_byte, [&](Index offset, std::string_view bytes) {
    on_data(offset, bytes);
    end = offset + std::ssize(bytes);
  });
  // A short answer to a resume may be a part of the range, or a captive portal's page. Neither spoils what is here.
  if (end < file.size && (first_byte > 0 || !response.marks_its_end())) throw ended_early(url);
}

}  // namespace tarn
