#include "models/runtime/cache/prompt_cache_file.h"

#include "core/os/mapped_file.h"
#include "tests/fuzz/targets.h"
#include "tests/models/tiny_model.h"

namespace tarn::fuzz {
namespace {

const EngineOptions kSnapshotLimits = {.context = 1000, .prefix_cache = true};

test::Trace answer_from(Engine& engine) {
  const RequestId id = engine.submit(test::request_of(135, 2));
  const test::Recorder recorder;
  engine.finish(recorder);
  return recorder.traces[id];
}

// A model with a plain, a sliding or a recurrent layer, and a sound snapshot of it.
struct Subject {
  explicit Subject(int kind) {
    tiny.options.backend = cpu::make_backend_factory(cpu::best_kernels(), 1);
    if (kind == 1) tiny.slide(24, false);
    if (kind == 2) tiny.recur();
    model.emplace(tiny.checkpoint, tiny.options, memory);
    Engine engine(*model, kSnapshotLimits);
    answer = answer_from(engine);
    const std::string path = write("sound", "");
    PromptCacheFile(path, {}).save(engine.cache(), test::request_of(135, 0).prompt);
    bytes = MappedFile(path).text();
  }

  test::TinyModel tiny;
  Memory memory{choose_allocator("malloc")};
  std::optional<ModelRunner> model;
  test::Trace answer;
  std::string bytes;
};

}  // namespace

// No fuzzer would find the checksums, so the input is a list of edits to a sound file.
void snapshot(std::string_view input) {
  static std::array subjects = {Subject(0), Subject(1), Subject(2)};
  const auto next = [&](size_t bytes) {
    size_t number = 0;
    for (; bytes > 0 && !input.empty(); --bytes, input.remove_prefix(1)) number = number << 8 | (input[0] & 0xFF);
    return number;
  };
  const Subject& subject = subjects[next(1) % subjects.size()];
  std::string bytes = subject.bytes;
  for (int edits = 0; edits < 8 && !input.empty() && !bytes.empty(); ++edits) {
    const size_t kind = next(1) % 4;
    const size_t at = next(3) % bytes.size();
    if (kind == 0) bytes[at] = static_cast<char>(next(1));
    if (kind == 1) bytes.erase(at, next(3));
    if (kind == 2) bytes.insert(at, subject.bytes, next(3) % subject.bytes.size());
    if (kind == 3) bytes.insert(at, input.substr(0, next(1)));
  }

  Engine engine(*subject.model, kSnapshotLimits);
  PromptCacheFile snapshot(write("chat.tarn-kv", bytes), {});
  const Index tokens = snapshot.load(engine.cache());
  require(bytes != subject.bytes || tokens == 128, "a sound snapshot is used");
  require(answer_from(engine) == subject.answer, "a snapshot changes no answer");
  snapshot.save(engine.cache(), test::request_of(135, 0).prompt);
}

}  // namespace tarn::fuzz
