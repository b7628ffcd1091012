#include "app/cli/device_flag.h"

#include "alloc/cuda/gpus.h"
#include "core/error.h"
#include "core/os/machine.h"
#include "core/strings.h"

namespace tarn::cli {

DeviceFlag DeviceFlag::parse(const std::string& text) {
  if (text == "cpu") return {};
  if (text == "cuda") return {0};
  const std::optional<int> index = text.starts_with("cuda:") ? number_in<int>(text.substr(5)) : std::nullopt;
  if (index && *index >= 0) return {index};
  throw UsageError(fmt::format("'{}' is unknown", text), "choose from cpu, cuda, cuda:N");
}

DeviceFlag DeviceFlag::settle(std::optional<DeviceFlag> given, std::span<const std::string> allocators) {
  const bool needs_gpu = std::ranges::count(allocators, kCudaPool, kind_name) > 0;
  if (needs_gpu && given && !given->gpu)
    throw UsageError(fmt::format("--allocator {} holds a GPU's memory", kCudaPool), "leave out --device cpu");
  const DeviceFlag device = given.value_or(needs_gpu ? DeviceFlag{0} : DeviceFlag{});
  if (device.gpu) cuda::usable_gpu(*device.gpu);
  return device;
}

std::string DeviceFlag::text() const { return gpu ? fmt::format("cuda:{}", *gpu) : "cpu"; }

std::string DeviceFlag::hardware() const { return gpu ? cuda::usable_gpu(*gpu).name : cpu_name(); }

AllocatorChoice choose_allocator_on(DeviceFlag device, const std::string& allocator) {
  try {
    return choose_allocator(allocator, device.gpu ? cuda::open_gpu(*device.gpu) : host_device());
  } catch (const UsageError& error) {
    throw UsageError(error.within("--allocator"));
  }
}

std::optional<std::string> lack_of_gpus() {
  try {
    cuda::list_gpus();
    return {};
  } catch (const Error& error) {
    return error.cause();
  }
}

}  // namespace tarn::cli
