#include "models/runtime/cache/disk_cache.h"

#include <doctest/doctest.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "core/error.h"
#include "tests/models/tiny_model.h"
#include "tests/temporary_folder.h"

namespace tarn::test {
namespace {

namespace fs = std::filesystem;

// What a server holds between its start and its end.
struct EngineWithDisk {
  EngineWithDisk(const ModelRunner& model, const DiskCacheOptions& options, Checksum identity = {})
      : engine(model, {.context = 1000, .prefix_cache = true}),
        disk(options, identity, engine.cache(), model.memory(), [] {}),
        runner(model) {}

  // Checks the answer against a lone run, and returns how many tokens were reused. `request` then has the answer too.
  Index answer(EngineRequest& request) {
    const Trace alone = run_alone(runner, request);
    const std::span<const Token> known = std::span(request.prompt).first(request.prompt.size() - 1);
    DiskCache::Restoration restoration = disk.find(known, request.adapters);
    while (!disk.restore(restoration, known, request.adapters, /*seconds=*/0)) {
    }
    const RequestId id = engine.submit(request);
    const Recorder recorder;
    Index reused = 0;
    engine.finish([&](const TokenEvent& event) {
      recorder(event);
      reused = event.reused;
      request.prompt.push_back(event.token);
    });
    CHECK(recorder.traces[id] == alone);
    disk.save(request.prompt, request.adapters);
    disk.flush();
    return reused;
  }
  Index answer(EngineRequest&& request) { return answer(request); }

  Engine engine;
  DiskCache disk;
  const ModelRunner& runner;
};

struct DiskFixture : Fixture {
  Index after_restart(EngineRequest request) { return EngineWithDisk(model, disk).answer(request); }

  TemporaryFolder folder;
  DiskCacheOptions disk = {folder.path(), kMiB};
};

std::string key_of_number(int number) { return fmt::format("{:032x}", number); }

CacheFolder::Time at_second(int second) { return CacheFolder::Time(std::chrono::seconds(second)); }

Index bytes_in(const std::vector<fs::path>& files) {
  Index bytes = 0;
  for (const fs::path& file : files) bytes += static_cast<Index>(fs::file_size(file));
  return bytes;
}

}  // namespace

TEST_CASE("after a restart, a prompt and a next turn resume from disk with the same bits") {
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    CAPTURE(layers);
    const ModelWith weights(layers);
    UnreliableMemory system;
    Memory memory(system.under("malloc"));
    const ModelRunner model(weights.checkpoint, weights.options, memory);
    const TemporaryFolder folder;
    const DiskCacheOptions disk = {folder.path(), 16 * kMiB};
    EngineRequest chat = request_of(323, 200);
    CHECK(EngineWithDisk(model, disk).answer(chat) == 0);

    const auto next_turn = [&](Index kept) {
      EngineRequest next = {.prompt = {chat.prompt.begin(), chat.prompt.begin() + kept}, .max_new_tokens = 3};
      next.prompt.insert(next.prompt.end(), 9, 100);
      return next;
    };
    for (const Index kept : {323, 319, 523})  // without the answer, without the prompt's end too, and with both
      CHECK(EngineWithDisk(model, disk).answer(next_turn(kept)) == kept / kBlockTokens * kBlockTokens);

    // Into a full cache, whose blocks have parts of their own.
    EngineWithDisk busy(model, disk);
    for (const Index size : {701, 703}) busy.answer(request_of(size, 1));
    CHECK(busy.answer(next_turn(523)) == 512);
    CHECK(busy.disk.counts().tokens_read == 512);
    CHECK(busy.disk.counts().tokens_written == 2 * 640);
  }
}

TEST_CASE_FIXTURE(DiskFixture, "blocks on disk are not used for another model, or with other adapters") {
  EngineRequest request = request_of(201, 1);
  after_restart(request);
  CHECK(EngineWithDisk(model, disk, Checksum().add("other")).answer(EngineRequest(request)) == 0);
  CHECK(after_restart(request) == 192);
  request.adapters = 0;
  CHECK(after_restart(request) == 0);
}

TEST_CASE_FIXTURE(DiskFixture, "a damaged block is computed, and then written again") {
  const EngineRequest request = request_of(201, 1);
  after_restart(request);
  const std::vector<fs::path> files = folder.files();
  REQUIRE(files.size() == 3);
  const auto size = static_cast<Index>(fs::file_size(files[0]));
  const auto flip = [&](Index offset) {
    std::fstream file(files[0], std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(offset).get();
    file.seekp(offset).put(static_cast<char>(byte ^ 1));
  };
  const std::vector<std::function<void()>> damages = {
      [&] { flip(std::string_view("tarn prefix cache, version ").size()); },
      [&] { flip(size / 2); },
      [&] { fs::resize_file(files[0], size - 1); },
      [&] { fs::resize_file(files[0], size + 1); },
      [&] { fs::copy_file(files[1], files[0], fs::copy_options::overwrite_existing); },
      [&] { fs::remove(files[0]); },
      [&] { fs::permissions(files[0], fs::perms::none); },
      [&] { CHECK((fs::remove(files[0]) && mkfifo(files[0].c_str(), 0600) == 0)); },
      [&] { CHECK((fs::remove(files[0]) && symlink(files[1].c_str(), files[0].c_str()) == 0)); },
      [&] {
        for (const fs::path& file : files) fs::resize_file(file, 0);  // as after a power failure
      }};
  for (const auto& damage : damages) {
    damage();
    CHECK(after_restart(request) < 192);
    CHECK(after_restart(request) == 192);
  }
}

TEST_CASE_FIXTURE(DiskFixture, "a prompt that does not fit on disk keeps its first blocks, and loses its last first") {
  const Index file = CacheFolder::disk_bytes(EngineOptions().kv_layout(checkpoint.config).block_bytes());
  disk.max_bytes = 8 * file;  // of which an eighth is kept free
  after_restart(request_of(641, 1));
  CHECK(after_restart(request_of(641, 1)) == 7 * kBlockTokens);
  after_restart(request_of(131, 1));
  CHECK(after_restart(request_of(641, 1)) == 5 * kBlockTokens);
}

TEST_CASE("a cache folder evicts the least recently used of its own files, also when two processes write") {
  const TemporaryFolder folder;
  const std::vector<std::string> others = {"notes.txt", key_of_number(1), key_of_number(1) + ".tarn-cache.bak",
                                           "a.tarn-cache"};
  for (const std::string& name : others) std::ofstream(folder.path() / name).flush();
  const fs::path draft = folder.path() / (key_of_number(1) + ".tarn-cache.aB3xyz");  // of a process that was killed
  std::ofstream(draft) << "tarn";
  for (const fs::path& file : folder.files())
    fs::last_write_time(file, std::chrono::file_clock::from_sys(at_second(1)));

  const DiskCacheOptions options = {folder.path(), Index{64} * 4096};
  std::array writers = {CacheFolder(options), CacheFolder(options)};
  const std::vector<std::byte> contents(4050);
  for (int number = 0; number < 200; ++number) {
    writers[number % 2].write(key_of_number(number), contents, at_second(10 + number));
    CHECK(writers[0].touch(key_of_number(0), at_second(11 + number)));
    CHECK(bytes_in(folder.files()) <= options.max_bytes);
  }
  CHECK(!writers[0].contains(key_of_number(130)));
  CHECK(writers[0].contains(key_of_number(146)));
  CHECK(!fs::exists(draft));

  CacheFolder emptied({folder.path(), 0});
  emptied.enforce_limit();
  CHECK(emptied.bytes() == 0);
  CHECK(folder.files().size() == others.size());
}

TEST_CASE("a cache folder and its files are private, and it is made again if it is removed") {
  const TemporaryFolder parent;
  const fs::path path = parent.path() / "a/b/";
  make_cache_folder(path);
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);

  CacheFolder folder({path, kMiB});
  folder.write(key_of_number(1), {}, at_second(1));
  fs::remove_all(path);
  folder.write(key_of_number(2), {}, at_second(2));
  const fs::path file = path / (key_of_number(2) + ".tarn-cache");
  CHECK(fs::status(file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK_THROWS_AS(make_cache_folder(file), Error);
}

// Only root can play the part of such a file system.
TEST_CASE("a cache folder keeps no file that its file system gives to another user" * doctest::skip(geteuid() != 0)) {
  constexpr uid_t kNobody = 65534;
  const TemporaryFolder shared;
  fs::permissions(shared.path(), fs::perms::all);
  CacheFolder folder({shared.path(), kMiB});
  setfsuid(kNobody);
  CHECK_THROWS_AS(folder.write(key_of_number(1), {}, at_second(1)), Error);
  setfsuid(0);
  CHECK(shared.files().empty());
}

}  // namespace tarn::test
