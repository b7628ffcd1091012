#include "app/commands/ab/sample/clients.h"

namespace tarn::ab {

void Clients::submit(EngineRequest request, Reader reader) {
  waiting_.emplace(engine_.submit(std::move(request)), Client{std::move(reader), sample_.seconds});
}

void Clients::submit_and_abandon(EngineRequest request, Index steps) {
  steps_left_.emplace(engine_.submit(std::move(request)), steps);
}

bool Clients::step() {
  bool has_run = false;
  wait_during([&] { has_run = engine_.step([this](const TokenEvent& event) { on_token(event); }); });
  for (auto& [id, steps] : steps_left_) {
    if (--steps == 0) engine_.cancel(id);
  }
  std::erase_if(steps_left_, [](const auto& entry) { return entry.second == 0; });
  return has_run;
}

void Clients::wait_for_all() {
  while (step()) {
  }
}

void Clients::wait_during(FunctionRef<void()> work) {
  working_ = {};
  work();
  sample_.seconds += working_.seconds();
}

void Clients::on_token(const TokenEvent& event) {
  const auto found = waiting_.find(event.request);
  if (found == waiting_.end()) return;
  sample_.seconds += working_.seconds();

  Client& client = found->second;
  std::vector<std::uint64_t>& hashes = hashes_[event.request];
  (hashes.empty() ? sample_.first_token_seconds : sample_.token_seconds).push_back(sample_.seconds - client.since);
  client.since = sample_.seconds;
  const std::span<const float> logits = event.distribution.logits();
  hashes.push_back(std::hash<std::string_view>()({reinterpret_cast<const char*>(logits.data()), logits.size_bytes()}));

  const bool wants_more = !client.reader || client.reader(event);
  if (!wants_more || event.finish != Finish::kNotYet) {
    engine_.cancel(event.request);
    waiting_.erase(found);
  }
  working_ = {};
}

Sample Clients::finish() {
  for (const auto& [id, hashes] : hashes_) {
    for (const std::uint64_t hash : hashes) sample_.hash = extend_hash(sample_.hash, hash);
  }
  return std::move(sample_);
}

}  // namespace tarn::ab
