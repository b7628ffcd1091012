#include "app/commands/ab/arms.h"

#include <wordexp.h>

#include "alloc/cuda/gpus.h"
#include "app/cli/engine_command.h"

namespace tarn::ab {
namespace {

// As a shell would, so that quotes and ~ work in a path. It runs no commands.
std::vector<std::string> split_words(const std::string& text) {
  wordexp_t result;
  if (wordexp(replace_all(text, "\n", " ").c_str(), &result, WRDE_NOCMD | WRDE_UNDEF) != 0) {
    throw UsageError("a quote is unmatched, a variable is not set, or a character is special to the shell",
                     "put such a value in quotes of its own");
  }
  std::vector<std::string> words(result.we_wordv, result.we_wordv + result.we_wordc);
  wordfree(&result);
  return words;
}

std::vector<std::string> setting_words(cli::GivenFlags given) {
  std::vector<std::string> words = given[cli::EngineFlags::kHeading];
  std::ranges::copy(given[cli::DraftFlags::kHeading], std::back_inserter(words));
  return words;
}

void apply_flags(std::vector<std::string> words, ArmSettings& arm) {
  const auto define = [&](const cli::Flags& flags) {
    flags.option("-m,--model", "MODEL", arm.model, cli::any_text(), "");
    flags.option("--allocator", "NAME", arm.allocator, cli::allocator_name(), "");
    flags.option("--binary", "PATH", arm.binary, cli::any_text(), "");
    arm.flags.define(flags);
  };
  arm.words = setting_words(cli::parse_flags(define, std::move(words)));
}

void add_arm(const std::string& text, const AbFlags& flags, std::vector<std::string> words, ArmList& list) try {
  ArmSettings& arm = list.arms.emplace_back();
  arm.name = text;
  arm.model = flags.common.model;
  if (!flags.allocators.empty()) arm.allocator = flags.allocators[0];
  std::ranges::copy(split_words(text), std::back_inserter(words));
  apply_flags(std::move(words), arm);
  if (arm.binary == "") throw UsageError("--binary is empty", "give it the path of another build of tarn");
  if (flags.replay && !arm.model.empty()) throw UsageError("a replay has no model", "leave out -m");
} catch (const UsageError& error) {
  const Error placed = error.within(fmt::format("--arm '{}'", text));
  if (!error.remedy().empty()) throw UsageError(placed);
  throw UsageError(placed.with_remedy("an arm takes -m, --allocator, --binary and the engine's and drafts' flags"));
}

std::vector<std::string> default_allocators(cli::DeviceFlag device, std::optional<std::string>& why_no_cuda_pool) {
  if (!device.gpu) {
    why_no_cuda_pool = cli::lack_of_gpus().value_or("it needs --device cuda");
  } else if (!cuda::usable_gpu(*device.gpu).has_pools) {
    why_no_cuda_pool = "the device has no memory pools";
  }
  std::vector<std::string> names;
  for (const AllocatorKind& kind : allocator_kinds()) {
    if (kind.is_built_in && (kind.name != kCudaPool || !why_no_cuda_pool)) names.emplace_back(kind.name);
  }
  return names;
}

// An allocator that needs a GPU takes every arm there that names no device.
void settle_devices(std::list<ArmSettings>& arms) {
  std::vector<std::string> allocators;
  allocators.reserve(arms.size());
  for (const ArmSettings& arm : arms) allocators.push_back(arm.allocator);
  for (ArmSettings& arm : arms) {
    cli::EngineFlags& engine = arm.flags.engine;
    engine.settle(engine.device ? std::span(&arm.allocator, 1) : allocators, /*is_measured=*/true);
    arm.words.insert(arm.words.end(), {"--device", engine.device->text()});
  }
}

}  // namespace

ArmList parse_arms(const AbFlags& flags, const cli::GivenFlags& given) {
  if (!flags.arms.empty() && flags.allocators.size() > 1)
    throw UsageError("--arm and a list of allocators both make arms", "put --allocator NAME into each --arm");
  const std::vector<std::string> shared_words = setting_words(given);
  ArmList list;
  for (const std::string& text : flags.arms) add_arm(text, flags, shared_words, list);
  if (flags.arms.empty()) {
    const cli::DeviceFlag device = flags.setting.engine.device.value_or(cli::DeviceFlag());
    for (const std::string& allocator :
         flags.allocators.empty() ? default_allocators(device, list.why_no_cuda_pool) : flags.allocators) {
      add_arm("", flags, shared_words, list);
      list.arms.back().name = list.arms.back().allocator = allocator;
    }
  }
  if (!flags.replay && std::ranges::any_of(list.arms, &std::string::empty, &ArmSettings::model))
    throw UsageError("there is nothing to run", "give -m MODEL, or --replay TRACE");
  settle_devices(list.arms);
  return list;
}

}  // namespace tarn::ab
