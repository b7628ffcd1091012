#include "alloc/device.h"

#include <algorithm>

#include "alloc/system.h"
#include "core/error.h"
#include "core/os/machine.h"

namespace tarn {
namespace {

class Host final : public Device {
  bool is_host() const override { return true; }
  std::string name() const override { return cpu_name(); }
  Index available_bytes() override { return available_memory(); }

  Allocator& heap() override { return system_heap(); }
  std::unique_ptr<Allocator> make_pool(std::pmr::memory_resource& /*upstream*/, PoolOptions /*options*/) override {
    throw UsageError("cuda-pool holds a GPU's memory", "choose a CUDA device", ErrorCode::kDevice);
  }

  void write(std::span<const std::byte> from, void* to) override { copy(from.data(), std::ssize(from), to); }
  void read(const void* from, std::span<std::byte> to) override { copy(from, std::ssize(to), to.data()); }
  void copy(const void* from, Index bytes, void* to) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }
};

}  // namespace

std::shared_ptr<Device> host_device() { return std::make_shared<Host>(); }

}  // namespace tarn
