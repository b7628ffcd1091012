#include "models/runtime/cache/prompt_cache_file.h"

#include <fcntl.h>

#include <array>
#include <fstream>

#include "core/error.h"
#include "core/os/descriptor.h"
#include "core/strings.h"

namespace tarn {
namespace {

constexpr std::string_view kHeading = "tarn KV snapshot, version 1\n";

// What follows a block's bytes.
struct Trailer {
  std::array<Token, kBlockTokens> tokens;
  std::uint64_t sum;
};

// Holds blocks for the length of a scope.
struct ScopedTable {
  ~ScopedTable() {
    if (!has_footer) cache.discard_sliding_parts(table, std::ssize(table.blocks()));
    cache.release(table);
  }

  KvCache& cache;
  bool has_footer;
  BlockTable table = {};
};

// What follows all the blocks: the sliding parts of the last window, or the recurrent state. Each part has a sum that
// goes on from theirs.
struct Footer {
  std::vector<void*> parts;
  Index part_bytes;
};

Footer footer_of(const ScopedTable& scoped, float* state) {
  const KvCache& cache = scoped.cache;
  if (state != nullptr) return {{state}, cache.state_bytes()};
  if (cache.sliding_bytes() == 0) return {};
  const auto window = scoped.table.sliding_parts().subspan(cache.first_window_block(scoped.table.tokens()));
  return {{window.begin(), window.end()}, cache.sliding_bytes()};
}

bool read_footer(std::istream& file, const Footer& footer, Device& device, Checksum sum) {
  std::vector<char> part(footer.part_bytes);
  for (void* device_part : footer.parts) {
    std::uint64_t stored = 0;
    file.read(part.data(), std::ssize(part)).read(reinterpret_cast<char*>(&stored), sizeof stored);
    if (!file || sum.add_all(std::span(part)).value() != stored) return false;
    device.write(std::as_bytes(std::span(part)), device_part);
  }
  return true;
}

bool write_footer(const Descriptor& file, const Footer& footer, Device& device, Checksum sum) {
  std::vector<char> part(footer.part_bytes);
  return std::ranges::all_of(footer.parts, [&](const void* device_part) {
    device.read(device_part, std::as_writable_bytes(std::span(part)));
    const std::uint64_t value = sum.add_all(std::span(part)).value();
    return file.write_all({part.data(), part.size()}) &&
           file.write_all({reinterpret_cast<const char*>(&value), sizeof value});
  });
}

Checksum sum_after(Checksum sum, std::span<char> block, const Trailer& trailer) {
  return sum.add_all(block).add_all(std::span<const Token>(trailer.tokens));
}

}  // namespace

Index PromptCacheFile::load(KvCache& cache) {
  tokens_.clear();
  sums_.resize(1);
  std::ifstream file(path_, std::ios::binary);
  std::string heading(kHeading.size(), '\0');
  if (!file.read(heading.data(), std::ssize(heading)) || heading != kHeading) return 0;
  ScopedTable scoped = {cache, false};
  std::vector<char> block(cache.block_bytes());
  for (Index index = 0; cache.available_blocks() > 0; ++index) {
    Trailer trailer{};
    if (!file.read(block.data(), std::ssize(block)).read(reinterpret_cast<char*>(&trailer), sizeof trailer)) break;
    const Checksum sum = sum_after(sums_.back(), block, trailer);
    if (sum.value() != trailer.sum) break;
    cache.grow(scoped.table, (index + 1) * kBlockTokens);
    cache.device().write(std::as_bytes(std::span(block)), scoped.table.blocks()[index]);
    sums_.push_back(sum);
    tokens_.insert(tokens_.end(), trailer.tokens.begin(), trailer.tokens.end());
    cache.commit(scoped.table, tokens_);
  }
  file.clear();
  file.seekg(std::ssize(kHeading) + (std::ssize(sums_) - 1) * (std::ssize(block) + Index{sizeof(Trailer)}));
  scoped.has_footer = read_footer(file, footer_of(scoped, scoped.table.next_state()), cache.device(), sums_.back());
  if (scoped.has_footer && !tokens_.empty()) cache.advance_state(scoped.table);
  cache.discard_sliding_parts(scoped.table, cache.first_window_block(scoped.table.tokens()));
  return scoped.has_footer ? std::ssize(tokens_) : 0;
}

void PromptCacheFile::save(KvCache& cache, std::span<const Token> tokens) {
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw Error(At(path_), fmt::format("cannot write: {}", describe_errno(errno)));
  };
  const Descriptor file(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  check(file.is_open());
  // The rest of an unfinished block holds whatever was there before, which does not belong in a file.
  ScopedTable scoped = {cache, true};
  cache.reuse(scoped.table, tokens.first(cache.find(tokens, kAllAdapters).tokens / kBlockTokens * kBlockTokens),
              kAllAdapters);
  const Index blocks = std::ssize(scoped.table.blocks());
  const Index record_bytes = cache.block_bytes() + Index{sizeof(Trailer)};
  const Index on_disk = std::max<Index>(lseek(file.get(), 0, SEEK_END) - std::ssize(kHeading), 0) / record_bytes;
  // A footer must follow the last of these blocks, so any later ones on disk have to go.
  const Index usable = cache.sliding_bytes() + cache.state_bytes() > 0 ? blocks : on_disk;
  const Index kept = std::min({common_prefix(tokens_, tokens) / kBlockTokens, on_disk, usable});
  tokens_.resize(kept * kBlockTokens);
  sums_.resize(kept + 1);
  check(ftruncate(file.get(), kept == 0 ? 0 : std::ssize(kHeading) + kept * record_bytes) == 0);
  if (kept == 0) check(file.write_all(kHeading));

  std::vector<char> block(cache.block_bytes());
  for (Index index = kept; index < blocks; ++index) {
    cache.device().read(scoped.table.blocks()[index], std::as_writable_bytes(std::span(block)));
    Trailer trailer{};
    std::ranges::copy(tokens.subspan(index * kBlockTokens, kBlockTokens), trailer.tokens.begin());
    const Checksum sum = sum_after(sums_.back(), block, trailer);
    trailer.sum = sum.value();
    check(file.write_all({block.data(), block.size()}) &&
          file.write_all({reinterpret_cast<const char*>(&trailer), sizeof trailer}));
    sums_.push_back(sum);
    tokens_.insert(tokens_.end(), trailer.tokens.begin(), trailer.tokens.end());
  }
  check(write_footer(file, footer_of(scoped, scoped.table.state()), cache.device(), sums_.back()));
}

}  // namespace tarn
