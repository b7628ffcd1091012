#include "alloc/plugins/plugin.h"

#include <exception>
#include <filesystem>
#include <utility>

#include "alloc/plugins/foreign_heap.h"
#include "alloc/policies/malloc.h"
#include "alloc/tarn_allocator.h"

namespace tarn {
namespace {

class Plugin final : public Allocator {
 public:
  Plugin(Library library, const tarn_allocator& table, const std::string& options, std::pmr::memory_resource& upstream)
      : library_(std::move(library)),
        table_(table),
        upstream_(upstream),
        self_(table.create(&bridge_, options.c_str())) {
    if (self_ == nullptr)
      throw Error(At(library_.path()), fmt::format("the plug-in refused to start with the options '{}'", options),
                  "see its manual");
  }
  ~Plugin() override { table_.destroy(self_); }

  void trim() override {
    if (table_.trim != nullptr) table_.trim(self_);
  }

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    refusal_ = nullptr;
    void* block = table_.allocate(self_, checked_size(bytes), alignment);
    if (block == nullptr && refusal_) std::rethrow_exception(refusal_);
    return library_.checked(block, alignment);
  }

  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    table_.release(self_, block, checked_size(bytes), alignment);
  }

  // Exceptions cannot pass through C.
  static void* allocate_upstream(void* context, size_t bytes, size_t alignment) noexcept {
    Plugin& plugin = *static_cast<Plugin*>(context);
    try {
      return plugin.upstream_.allocate(bytes, alignment);
    } catch (...) {
      plugin.refusal_ = std::current_exception();
      return nullptr;
    }
  }

  static void release_upstream(void* context, void* block, size_t bytes, size_t alignment) noexcept {
    static_cast<Plugin*>(context)->upstream_.deallocate(block, bytes, alignment);
  }

  Library library_;
  const tarn_allocator& table_;
  std::pmr::memory_resource& upstream_;
  tarn_upstream bridge_ = {this, allocate_upstream, release_upstream};
  std::exception_ptr refusal_;
  void* self_;
};

Library open_library(const std::string& path) {
  for (const KnownMalloc* known : {&kMimalloc, &kTcmalloc, &kJemalloc}) {
    if (known->name != path) continue;
    const std::string remedy = fmt::format("install it (on Debian, {}), or give plugin:PATH", known->package);
    try {
      return {known->files[0], remedy};
    } catch (const NeedsStaticTls&) {
      throw;
    } catch (const Error&) {
      return {known->files[1], remedy};
    }
  }
  // For a bare name, dlopen would not look in the working folder.
  std::error_code ignored;
  return {std::filesystem::exists(path, ignored) ? std::filesystem::absolute(path).string() : path,
          "give the path of a shared library for this machine"};
}

const tarn_allocator& checked_table(const Library& library, const tarn_allocator* table) {
  if (table != nullptr && table->version != TARN_ALLOCATOR_VERSION) {
    throw Error(At(library.path()),
                fmt::format("the plug-in has version {} of the interface, and this tarn has version {}", table->version,
                            TARN_ALLOCATOR_VERSION),
                "rebuild it with this tarn's header");
  }
  if (table == nullptr || table->create == nullptr || table->destroy == nullptr || table->allocate == nullptr ||
      table->release == nullptr) {
    throw Error(At(library.path()), "the plug-in's table is incomplete",
                "give it create, destroy, allocate and release");
  }
  return *table;
}

}  // namespace

AllocatorChoice load_plugin(const std::string& path, const std::string& options) {
  const Library library = open_library(path);
  AllocatorChoice choice;
  choice.overhead = 1.25;  // a guess; the limit holds whatever the truth
  if (auto* entry = library.find<decltype(tarn_allocator_plugin)>("tarn_allocator_plugin")) {
    const tarn_allocator& table = checked_table(library, entry());
    choice.make = [=, &table](std::pmr::memory_resource& upstream) {
      return std::make_unique<Plugin>(library, table, options, upstream);
    };
    return choice;
  }
  choice.system = &foreign_heap(library);
  if (!options.empty())
    throw UsageError(fmt::format("{} is a malloc replacement, and takes no options", path),
                     "set its own environment variables");
  choice.make = [](std::pmr::memory_resource& upstream) { return std::make_unique<Malloc>(upstream); };
  choice.overhead = 1;
  return choice;
}

}  // namespace tarn
