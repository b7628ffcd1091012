#include "app/commands/ab/sample/block_map.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

namespace tarn::ab {
namespace {

void map_block(BlockMapRecorder& recorder, MemoryEvent::Kind kind, Pool pool, Index address, Index bytes) {
  MemoryEvent event = {};
  event.kind = kind;
  event.pool = pool;
  event.block = reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr): it is never read
  event.bytes = bytes;
  recorder.on(event);
}

std::string map_column(const BlockMap::Raster& raster, size_t column) {
  std::string digits;
  for (const std::string& row : raster.rows) digits += row.at(column);
  return digits;
}

TEST_CASE("a block map leaves out unused addresses, and has each pool at its own scale") {
  using enum MemoryEvent::Kind;
  BlockMapRecorder recorder;
  CHECK(recorder.finish().empty());
  map_block(recorder, kAllocate, Pool::kTemporaries, Index{1} << 40, 64 + 32);
  map_block(recorder, kAllocate, Pool::kTemporaries, 4096, 1);
  map_block(recorder, kAllocate, Pool::kTemporaries, 8192, 64);
  map_block(recorder, kRelease, Pool::kTemporaries, 8192, 64);
  map_block(recorder, kAllocate, Pool::kCache, Index{1} << 41, Index{1} << 36);
  recorder.start();

  const auto map = nlohmann::json(recorder.finish()).get<BlockMap>();
  CHECK(map_column(map.of(Pool::kTemporaries), 0) == "1042");
  CHECK(map.of(Pool::kTemporaries).bytes == 4 * 64);
  CHECK(map_column(map.of(Pool::kCache), 0) == std::string(48, '4'));
  CHECK(map.of(Pool::kCache).bytes == Index{1} << 36);
}

TEST_CASE("a block map stays small, and keeps a block however short its life") {
  using enum MemoryEvent::Kind;
  constexpr Index kBlocks = 20000;
  constexpr Index kBytes = 4096;
  BlockMapRecorder recorder;
  const Stopwatch clock;
  recorder.start();
  map_block(recorder, kAllocate, Pool::kTemporaries, kMiB, 64);
  map_block(recorder, kRelease, Pool::kTemporaries, kMiB, 64);

  std::vector<Index> addresses(kBlocks);
  for (Index i = 0; i < kBlocks; ++i) addresses[i] = i * kBytes;
  std::shuffle(addresses.begin(), addresses.end(), std::mt19937(1));
  for (const Index address : addresses) map_block(recorder, kAllocate, Pool::kCache, address, kBytes);
  for (const Index address : addresses) {
    if (address >= kBlocks / 2 * kBytes) map_block(recorder, kRelease, Pool::kCache, address, kBytes);
  }
  // So that the last column starts after all of that.
  std::this_thread::sleep_for(std::chrono::duration<double>(clock.seconds() / 10));
  map_block(recorder, kTrim, Pool::kTemporaries, 0, 0);

  const BlockMap map = recorder.finish();
  CHECK(nlohmann::json(map).dump().size() < 10000);
  const std::string& brief = map.of(Pool::kTemporaries).rows.at(0);
  CHECK(brief.find('4') != std::string::npos);
  CHECK(brief.back() == '0');
  const std::string last = map_column(map.of(Pool::kCache), brief.size() - 1);
  CHECK(last.starts_with(std::string(23, '4')));
  CHECK(last.ends_with(std::string(23, '0')));
}

}  // namespace
}  // namespace tarn::ab
