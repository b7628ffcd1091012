#include "models/service/service.h"

#include <doctest/doctest.h>

#include <random>
#include <thread>

#include "core/os/machine.h"
#include "models/service/completion.h"
#include "models/service/messages.h"
#include "models/text/tokenizer/pre_tokenizer.h"
#include "ops/cpu/cpu_backend.h"
#include "ops/cpu/isa.h"
#include "tests/temporary_folder.h"

namespace tarn::test {
namespace {

using namespace std::chrono_literals;

constexpr Index kServedContext = 256;

struct Served {
  PreparedRequest prepare(const Request& request) const { return model.prepare(request, kServedContext); }

  Completion answer_alone(const Request& request) const {
    Service service(model, load);
    const RequestHandle handle = service.submit(prepare(request));
    while (service.step()) {
    }
    return read_all(handle);
  }

  static Completion read_all(const RequestHandle& handle) {
    Completion completion;
    while (std::optional<Event> next = handle.next()) completion.add(std::move(*next));
    return completion;
  }

  Model model{{TARN_TEST_MODEL}, [](std::string_view /*file*/, Index /*done*/, Index /*total*/) {}};
  LoadOptions load = {
      .runner = {cpu::make_backend_factory(cpu::best_kernels(), 1)},
      .engine = {.context = kServedContext, .max_num_batched_tokens = 16, .max_num_seqs = 3, .prefix_cache = true}};
};

// Chats and raw texts, of which some share a schema.
Request numbered_request(int number) {
  const std::string text = fmt::format("Tell me about the number {}", number);
  Request request = {.input = text, .top_logprobs = number % 3};
  if (number % 2 == 0) request.input = ChatInput{OrderedJson::array({make_message("user", text)})};
  if (number % 3 == 0)
    request.settings.json_schema = {R"({"type": "array", "items": {"type": "integer"}, "minItems": 9})"};
  request.settings.seed = number;
  request.settings.max_tokens = 12;
  request.settings.ignore_eos = true;
  return request;
}

bool is_start_of(const Completion& part, const Completion& whole) {
  const std::vector<double> logprobs = whole.logprobs();
  return part.tokens.size() <= logprobs.size() &&
         std::ranges::equal(part.logprobs(), std::span(logprobs).first(part.tokens.size()));
}

struct Visit {
  int number;
  Completion completion;
  bool was_cancelled;
};

// As a server's connection would: it waits for each event, and now and then cancels, or leaves without a word.
std::vector<Visit> act_as_client(const Served& served, Service& service, int kinds, int seed) {
  std::minstd_rand random(seed);
  std::vector<Visit> visits;
  for (int round = 0; round < 12; ++round) {
    Visit visit = {static_cast<int>(random() % kinds), {}, round % 3 == 1};
    const RequestHandle handle = service.submit(served.prepare(numbered_request(visit.number)));
    if (round % 4 == 3) continue;
    const size_t patience = random() % 4;
    while (!visit.completion.has_ended()) {
      if (visit.was_cancelled && visit.completion.tokens.size() >= patience) handle.cancel();
      if (std::optional<Event> next = handle.next(1s)) visit.completion.add(std::move(*next));
    }
    visits.push_back(std::move(visit));
  }
  return visits;
}

}  // namespace

TEST_SUITE_BEGIN("service");

TEST_CASE("threads that prepare, submit and cancel at once get the answers that each would get alone") {
  constexpr int kKinds = 6;
  std::vector<Completion> alone(kKinds);
  for (int number = 0; number < kKinds; ++number) alone[number] = Served().answer_alone(numbered_request(number));

  const Served served;  // fresh, so that the threads also race to read its tokenizer and template
  Service service(served.model, served.load);
  std::array<std::vector<Visit>, 4> visits;
  std::atomic<size_t> finished = 0;
  std::vector<std::thread> clients;
  clients.reserve(visits.size());
  for (int i = 0; i < std::ssize(visits); ++i) {
    clients.emplace_back([&, i] {
      visits[i] = act_as_client(served, service, kKinds, i + 1);
      ++finished;
    });
  }
  while (finished < clients.size()) service.step(1ms);
  for (std::thread& client : clients) client.join();

  for (const std::vector<Visit>& of_one_client : visits) {
    for (const auto& [number, completion, was_cancelled] : of_one_client) {
      CHECK(!completion.error);
      CHECK(is_start_of(completion, alone[number]));
      if (was_cancelled) continue;
      CHECK(completion.ids() == alone[number].ids());
      CHECK(completion.text.answer == alone[number].text.answer);
    }
  }
}

TEST_CASE("threads can split words with one pre-tokenizer") {
  const WordSplitter splitter(*std::ranges::find(pre_tokenizers(), "smollm", &PreTokenizer::name));
  const auto splits_as = [&](std::string_view text, const std::vector<std::string_view>& expected) {
    for (int round = 0; round < 3000; ++round) {
      std::vector<std::string_view> words;
      splitter.split(text, [&](std::string_view word) { words.push_back(word); });
      if (words != expected) return false;
    }
    return true;
  };
  bool other_is_right = false;
  std::thread other([&] { other_is_right = splits_as("it's 42 now", {"it", "'s", " ", "4", "2", " now"}); });
  CHECK(splits_as("Seventeen, 7", {"Seventeen", ",", " ", "7"}));
  other.join();
  CHECK(other_is_right);
}

TEST_CASE_FIXTURE(Served, "a cancelled request ends with Done, and stops being computed") {
  Service service(model, load);
  const RequestHandle handle = service.submit(prepare(numbered_request(1)));
  Completion completion;
  while (completion.tokens.size() < 2) {
    service.step();
    while (std::optional<Event> next = handle.next()) completion.add(std::move(*next));
  }
  handle.cancel();
  CHECK(!service.step());
  CHECK(read_all(handle).finish_reason == FinishReason::kCancelled);

  service.submit(prepare(numbered_request(1)));  // and its handle is dropped
  CHECK(!service.step());
}

TEST_CASE_FIXTURE(Served, "a request that is too long, or is not read, fails alone") {
  const Completion alone = answer_alone(numbered_request(1));
  load.max_unread_events = 8;
  Service service(model, load);
  const RequestHandle too_long = service.submit(model.prepare({std::vector<Token>(kServedContext, 5)}, 1000));
  const RequestHandle unread = service.submit(prepare(numbered_request(5)));
  const RequestHandle sound = service.submit(prepare(numbered_request(1)));
  Completion completion;
  while (service.step()) {
    while (std::optional<Event> next = sound.next()) completion.add(std::move(*next));
  }
  CHECK(read_all(too_long).error.value().code() == ErrorCode::kContextLengthExceeded);
  CHECK(read_all(unread).error.value().code() == ErrorCode::kReaderTooSlow);
  CHECK(completion.logprobs() == alone.logprobs());
}

TEST_CASE_FIXTURE(Served, "requests with one reader share the limit on unread events") {
  load.max_unread_events = 30;  // an answer has at most 24
  load.engine.max_num_seqs = 1;
  Service service(model, load);
  const auto reader = std::make_shared<EventReader>();
  std::vector<RequestHandle> handles;
  while (handles.size() < 4) handles.push_back(service.submit(prepare(numbered_request(1)), reader));
  const RequestHandle apart = service.submit(prepare(numbered_request(1)));
  while (service.step()) {
  }
  CHECK(read_all(handles.front()).finish_reason == FinishReason::kLength);
  CHECK(read_all(handles.back()).error.value().code() == ErrorCode::kReaderTooSlow);
  CHECK(read_all(apart).finish_reason == FinishReason::kLength);
  handles.clear();
  CHECK(reader->unread_events == 0);
}

TEST_CASE_FIXTURE(Served, "a step that throws loses nothing") {
  const Completion alone = answer_alone(numbered_request(2));
  Service service(model, load);
  const RequestHandle handle = service.submit(prepare(numbered_request(2)));
  for (int step = 0; step < 6; ++step) {  // through the prefill, and into the answer
    CHECK_THROWS_AS(service.step({}, [] { throw std::bad_alloc(); }), std::bad_alloc);
    service.step();
  }
  while (service.step()) {
  }
  CHECK(read_all(handle).logprobs() == alone.logprobs());
}

TEST_CASE_FIXTURE(Served, "failing the newest request leaves the others as they were") {
  Service service(model, load);
  const RequestHandle older = service.submit(prepare(numbered_request(1)));
  const RequestHandle newer = service.submit(prepare(numbered_request(2)));
  CHECK_THROWS_AS(service.step({}, [] { throw std::bad_alloc(); }), std::bad_alloc);
  const Error error("out of memory", "try again", ErrorCode::kMemoryLimit);
  service.fail_newest(error);
  while (service.step()) {
  }
  service.fail_newest(error);  // there is none
  CHECK(read_all(newer).error.value().code() == ErrorCode::kMemoryLimit);
  CHECK(read_all(older).logprobs() == answer_alone(numbered_request(1)).logprobs());
}

TEST_CASE_FIXTURE(Served, "a scored prompt may have more tokens, even in one step, than may stay unread") {
  load.max_unread_events = 8;
  Service service(model, load);
  Request request = {.input = std::vector<Token>(100, 5), .score_prompt = true};
  request.settings.max_tokens = 0;
  const RequestHandle handle = service.submit(prepare(request));
  Index scored = 0;
  while (service.step()) {
    service.step();  // the reader is on another thread, and a little late
    while (const std::optional<Event> next = handle.next())
      scored += std::holds_alternative<event::Scored>(*next) ? 1 : 0;
  }
  CHECK(scored == 99);
}

TEST_CASE_FIXTURE(Served, "a server's prefix cache gets what the process and the caller leave of the limit") {
  load.shares_kv_cache = load.fills_memory = true;
  load.reserved_bytes = 100 * kMiB;
  load.memory_limit = current_rss_bytes() + 1100 * kMiB;
  const Index bytes = Service(model, load).kv_cache_max_bytes();
  CHECK(bytes > 700 * kMiB);
  CHECK(bytes < 1000 * kMiB);

  load.memory_limit.reset();
  CHECK(Service(model, load).kv_cache_max_bytes() < available_memory() / 2);
}

TEST_CASE_FIXTURE(Served, "prompts are written to disk during steps, and read by the next service") {
  const auto request = [](Token token) {
    Request repeating = numbered_request(1);
    repeating.input = std::vector<Token>(200, token);
    return repeating;
  };
  const Completion alone = answer_alone(request(5));
  const TemporaryFolder folder;
  load.disk_cache = {folder.path(), 64 * kMiB};
  Service first(model, load);
  const RequestHandle handle = first.submit(prepare(request(5)));
  while (first.disk_cache_counts().tokens_written < 192) first.step(1ms);
  const Completion restored = answer_alone(request(5));
  CHECK(restored.cached_tokens == 192);
  CHECK(restored.logprobs() == alone.logprobs());

  const RequestHandle unfinished = first.submit(prepare(request(6)));
  for (int step = 0; step < 9; ++step) first.step();
  first.flush();
  CHECK(answer_alone(request(6)).cached_tokens == 128);

  load.engine.key_type = DType::kF16;
  CHECK(answer_alone(request(5)).cached_tokens == 0);
}

TEST_CASE_FIXTURE(Served, "prompts from disk that come together do not evict each other") {
  const TemporaryFolder folder;
  load.disk_cache = {folder.path(), 64 * kMiB};
  load.engine.cache_blocks = 6;  // for one of them at a time
  const auto answer_together = [&](std::initializer_list<Token> tokens) {
    Service service(model, load);
    std::vector<RequestHandle> handles;
    for (const Token token : tokens) {
      Request request = numbered_request(1);
      request.input = std::vector<Token>(200, token);
      handles.push_back(service.submit(prepare(request)));
    }
    while (service.step()) {
    }
    service.flush();
    Index cached = 0;
    for (const RequestHandle& handle : handles) cached += read_all(handle).cached_tokens;
    return cached;
  };
  for (const Token token : {5, 6, 7, 8}) CHECK(answer_together({token}) == 0);
  CHECK(answer_together({5, 6, 7, 8}) == 4 * 192);
}

TEST_CASE_FIXTURE(Served, "a short prompt on disk passes a long one that has no room, which then is read too") {
  const TemporaryFolder folder;
  load.disk_cache = {folder.path(), 64 * kMiB};
  load.engine.cache_blocks = 6;
  load.engine.favors_latency = true;
  const auto submit = [&](Service& service, Token token, Index size, Index answer) {
    Request request = numbered_request(1);
    request.input = std::vector<Token>(size, token);
    request.settings.max_tokens = answer;
    return service.submit(prepare(request));
  };
  for (const auto& [token, size] : {std::pair(5, 250), std::pair(6, 70)}) {
    Service earlier(model, load);
    const RequestHandle handle = submit(earlier, token, size, 1);
    while (earlier.step()) {
    }
    earlier.flush();
  }
  Service service(model, load);
  const RequestHandle stream = submit(service, 7, 129, 60);
  for (int step = 0; step < 8; ++step) service.step();
  const RequestHandle long_one = submit(service, 5, 250, 1);
  const RequestHandle short_one = submit(service, 6, 70, 1);
  for (int step = 0; step < 20; ++step) service.step();
  CHECK(read_all(short_one).cached_tokens == 64);
  CHECK(!read_all(long_one).has_ended());
  while (service.step()) {
  }
  CHECK(read_all(long_one).cached_tokens == 192);
}

TEST_CASE_FIXTURE(Served, "requests end as cancelled when their service goes") {
  std::optional<Service> service(std::in_place, model, load);
  const RequestHandle running = service->submit(prepare(numbered_request(1)));
  service->step();
  const RequestHandle queued = service->submit(prepare(numbered_request(2)));
  service.reset();
  for (const RequestHandle* handle : {&running, &queued})
    CHECK(read_all(*handle).finish_reason == FinishReason::kCancelled);
}

TEST_CASE_FIXTURE(Served, "an answer says whether its own limit or the context ended it") {
  Request request = numbered_request(1);
  request.input = std::vector<Token>(kServedContext - 12, 5);
  CHECK(answer_alone(request).finish_reason == FinishReason::kLength);
  request.settings.max_tokens = 13;
  CHECK(answer_alone(request).finish_reason == FinishReason::kContextFull);
}

TEST_SUITE_END();

}  // namespace tarn::test
