#pragma once

#include <memory>
#include <span>
#include <string>

#include "alloc/allocator.h"

namespace tarn {

struct PoolOptions {
  Index threshold = kMaxBytes;  // the release threshold: idle memory beyond it is freed at each synchronization
  Index keep = 0;               // bytes that a trim leaves reserved
};

// Where a model's bytes lie: in this process, or on a GPU, whose memory the host must not touch. Transfers are ordered
// with the device's other work.
class Device {
 public:
  virtual ~Device() = default;

  virtual bool is_host() const = 0;
  virtual std::string name() const = 0;  // of the hardware
  virtual Index available_bytes() = 0;

  // malloc, or cudaMalloc.
  virtual Allocator& heap() = 0;
  // The driver's own pool. It gets memory from the driver, and asks `upstream` for the same amount only so that it is
  // counted and limited.
  virtual std::unique_ptr<Allocator> make_pool(std::pmr::memory_resource& upstream, PoolOptions options) = 0;

  // `from` may be reused at once.
  virtual void write(std::span<const std::byte> from, void* to) = 0;
  // Waits for all earlier work.
  virtual void read(const void* from, std::span<std::byte> to) = 0;
  virtual void copy(const void* from, Index bytes, void* to) = 0;
};

std::shared_ptr<Device> host_device();

}  // namespace tarn
