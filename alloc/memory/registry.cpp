#include "alloc/memory/registry.h"

#include <array>
#include <map>

#include "alloc/plugins/plugin.h"
#include "alloc/policies/arena.h"
#include "alloc/policies/bfc.h"
#include "alloc/policies/caching.h"
#include "alloc/policies/malloc.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/units.h"

namespace tarn {

// What follows an allocator's name.
class AllocatorOptions {
 public:
  AllocatorOptions(const AllocatorKind& kind, std::string_view text) : text_(text) {
    if (kind.name == "plugin" || text.empty()) return;
    if (kind.options.empty()) throw UsageError(fmt::format("{} has no options", kind.name), "give just its name");
    for (const std::string_view item : split(text, ':')) {
      const std::string_view key = item.substr(0, item.find('='));
      if (key == item || std::ranges::find(kind.options, key, &AllocatorKind::Option::key) == kind.options.end()) {
        const auto spelled = [](const AllocatorKind::Option& option) {
          return fmt::format("{}={}", option.key, option.value);
        };
        throw UsageError(fmt::format("'{}' is not an option of {}", item, kind.name),
                         fmt::format("choose from {}", list_names(kind.options, spelled)));
      }
      values_[key] = item.substr(key.size() + 1);
    }
  }

  std::string_view text() const { return text_; }
  bool has(std::string_view key) const { return values_.contains(key); }
  std::string_view word(std::string_view key, std::string_view fallback) const {
    return has(key) ? values_.at(key) : fallback;
  }
  Index size(std::string_view key, std::string_view fallback) const { return parse_bytes(word(key, fallback)); }

 private:
  std::string_view text_;
  std::map<std::string_view, std::string_view> values_;
};

namespace {

using Option = AllocatorKind::Option;

template <class Chosen, class... Settings>
AllocatorChoice choice_of(Device& device, double overhead, Settings... settings) {
  const auto make = [=](std::pmr::memory_resource& upstream) {
    return std::make_unique<Chosen>(upstream, settings...);
  };
  // Where each block is a cudaMalloc of its own, a large one is likely to take whole pages.
  const bool takes_pages = !device.is_host() && (std::is_same_v<Chosen, Malloc> || std::is_same_v<Chosen, Caching>);
  return {
      .name = {}, .make = make, .system = &device.heap(), .overhead = overhead, .granule = takes_pages ? 2 * kMiB : 1};
}

AllocatorChoice choose_malloc(const AllocatorOptions& /*options*/, Device& device) {
  return choice_of<Malloc>(device, 1);
}

constexpr std::array kArenaOptions = {Option{"chunk", "SIZE", "the least that it asks for at a time (256KiB)"}};

AllocatorChoice choose_arena(const AllocatorOptions& options, Device& device) {
  AllocatorChoice choice = choice_of<Arena>(device, 1.1, options.size("chunk", "256KiB"));
  // The C library would keep a chunk that the arena gives back, and so the RSS would not fall.
  if (device.is_host()) choice.system = &system_small_pages();
  return choice;
}

constexpr std::array kCachingOptions = {
    Option{"cap", "SIZE", "the most that it keeps idle (256MiB; 10MiB with match=exact)"},
    Option{"match", "class|exact", "four sizes to a doubling, or ExecuTorch's policy (class)"}};

AllocatorChoice choose_caching(const AllocatorOptions& options, Device& device) {
  const std::string_view match = options.word("match", "class");
  if (match == "class") return choice_of<Caching>(device, 1.25, Caching::Match::kClass, options.size("cap", "256MiB"));
  if (match == "exact") return choice_of<Caching>(device, 1, Caching::Match::kExact, options.size("cap", "10MiB"));
  throw UsageError(fmt::format("match='{}' is unknown", match), "choose from class, exact");
}

constexpr std::array kBfcOptions = {Option{"region", "SIZE", "the size of its first region (1MiB)"}};

AllocatorChoice choose_bfc(const AllocatorOptions& options, Device& device) {
  return choice_of<Bfc>(device, 2, options.size("region", "1MiB"));
}

constexpr std::array kCudaPoolOptions = {
    Option{"threshold", "SIZE", "what it holds beyond this goes back after each step (no limit)"},
    Option{"keep", "SIZE", "what it keeps when it is trimmed (0)"}};

AllocatorChoice choose_cuda_pool(const AllocatorOptions& options, Device& device) {
  PoolOptions pool = {.keep = options.size("keep", "0")};
  if (options.has("threshold")) pool.threshold = options.size("threshold", "");
  const auto make = [pool, &device](std::pmr::memory_resource& upstream) { return device.make_pool(upstream, pool); };
  // Both are guesses, as the driver does not say how it grows a pool. The limit holds whatever the truth.
  return {.name = {}, .make = make, .system = &system_placeholders(), .overhead = 1.25, .slack = 32 * kMiB};
}

constexpr std::array kPluginOptions = {Option{"KEY", "VALUE", "after the path; passed on to the library"}};

// The path may have colons in it too.
size_t end_of_plugin_path(std::string_view text) {
  const size_t equals = text.find('=', text.find(':'));
  return equals == std::string_view::npos ? text.size() : text.rfind(':', equals);
}

AllocatorChoice choose_plugin(const AllocatorOptions& options, Device& /*device*/) {
  const std::string_view text = options.text();
  const size_t end = end_of_plugin_path(text);
  if (end == 0) throw UsageError("plugin needs a library", "write plugin:PATH");
  return load_plugin(std::string(text.substr(0, end)), std::string(text.substr(std::min(end + 1, text.size()))));
}

template <const KnownMalloc& kLibrary>
AllocatorChoice choose_known(const AllocatorOptions& /*options*/, Device& /*device*/) {
  return load_plugin(std::string(kLibrary.name), "");
}

constexpr auto kKinds = std::to_array<AllocatorKind>({
    {"malloc", "each request goes to the C library, or to cudaMalloc", {}, true, choose_malloc},
    {"arena", "bumps a pointer, and rewinds as blocks are freed", kArenaOptions, true, choose_arena},
    {"caching", "keeps freed blocks in lists by size", kCachingOptions, true, choose_caching},
    {"bfc", "best fit with coalescing, as in ONNX Runtime", kBfcOptions, true, choose_bfc},
    {kCudaPool, "the CUDA driver's stream-ordered pool; it runs the model on a GPU", kCudaPoolOptions, true,
     choose_cuda_pool},
    {"plugin", "plugin:PATH is a library with tarn's interface, or any malloc replacement", kPluginOptions, false,
     choose_plugin},
    {kMimalloc.name, "each request goes to the system's copy of mimalloc", {}, false, choose_known<kMimalloc>},
    {kTcmalloc.name, "each request goes to the system's copy of tcmalloc", {}, false, choose_known<kTcmalloc>},
    {kJemalloc.name, "each request goes to the system's copy of jemalloc", {}, false, choose_known<kJemalloc>},
});

}  // namespace

std::span<const AllocatorKind> allocator_kinds() { return kKinds; }

const AllocatorKind* find_allocator_kind(std::string_view allocator) {
  const auto* kind = std::ranges::find(kKinds, kind_name(allocator), &AllocatorKind::name);
  return kind == kKinds.end() ? nullptr : kind;
}

std::optional<std::string> plugin_path(std::string_view allocator) {
  constexpr std::string_view kPrefix = "plugin:";
  if (!allocator.starts_with(kPrefix)) return {};
  allocator.remove_prefix(kPrefix.size());
  return std::string(allocator.substr(0, end_of_plugin_path(allocator)));
}

AllocatorChoice choose_allocator(std::string_view text, std::shared_ptr<Device> device) {
  const std::string_view name = kind_name(text);
  const AllocatorKind* kind = find_allocator_kind(text);
  if (kind == nullptr)
    throw UsageError(fmt::format("'{}' is unknown", name),
                     fmt::format("choose from {}", list_names(kKinds, &AllocatorKind::name)));
  // A library may well keep its records in the blocks themselves.
  if (!kind->is_built_in && !device->is_host())
    throw UsageError(fmt::format("{} cannot hold a GPU's memory", name),
                     "choose a built-in allocator, or run on the CPU", ErrorCode::kDevice);
  AllocatorChoice choice = kind->choose({*kind, text.substr(std::min(name.size() + 1, text.size()))}, *device);
  choice.name = text;
  choice.device = std::move(device);
  return choice;
}

}  // namespace tarn
