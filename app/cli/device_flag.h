#pragma once

#include <optional>
#include <string>

#include "alloc/memory/registry.h"

// From --device and --allocator to where a model's memory lies.
namespace tarn::cli {

struct DeviceFlag {
  std::optional<int> gpu;  // none for the CPU

  // Throws a UsageError.
  static DeviceFlag parse(const std::string& text);

  // The one given, or else the one that these allocators imply. Throws if it is not there, or does not suit them.
  static DeviceFlag settle(std::optional<DeviceFlag> given, std::span<const std::string> allocators);

  std::string text() const;
  std::string hardware() const;
};

// Opens the device too.
AllocatorChoice choose_allocator_on(DeviceFlag device, const std::string& allocator);

// Why no GPU can be used, or nothing if one can.
std::optional<std::string> lack_of_gpus();

}  // namespace tarn::cli
