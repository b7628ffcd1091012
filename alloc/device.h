#pragma once

#include <memory>
#include <span>
#include <string>

#include "alloc/allocator.h"

namespace tarn {

struct PoolOptions {
  Index threshold = kMaxBytes;  // what it holds beyond this goes back at each synchronization
  Index keep = 0;               // through a trim
};

// Where a model's bytes lie: in this process, or on a GPU, whose memory the host must not touch. Transfers take their
// turn among the device's other work.
class Device {
 public:
  virtual ~Device() = default;

  virtual bool is_host() const = 0;
  virtual std::string name() const = 0;  // of the hardware
  virtual Index available_bytes() = 0;

  // Its plain malloc.
  virtual Allocator& heap() = 0;
  // The driver's own pool. That takes memory by itself, and asks `upstream` for as much only to be counted and limited.
  virtual std::unique_ptr<Allocator> make_pool(std::pmr::memory_resource& upstream, PoolOptions options) = 0;

  // `from` may be reused at once.
  virtual void write(std::span<const std::byte> from, void* to) = 0;
  // Waits for all earlier work.
  virtual void read(const void* from, std::span<std::byte> to) = 0;
  virtual void copy(const void* from, Index bytes, void* to) = 0;
};

std::shared_ptr<Device> host_device();

}  // namespace tarn
