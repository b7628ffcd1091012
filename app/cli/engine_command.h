#pragma once

#include "alloc/trace/writer.h"
#include "app/cli/command.h"
#include "app/cli/common_flags.h"
#include "app/cli/draft_flags.h"
#include "app/cli/engine_flags.h"

namespace tarn::cli {

// A chat refuses to start if memory leaves it a shorter context.
inline constexpr Index kMinChatContext = 256;

// A command that runs one model under one allocator, perhaps with a trace of it.
class EngineCommand : public Command {
 public:
  ExitStatus run(const CommandLine& command_line) final;

 protected:
  // The engine's and the allocator's flags, which come last in the help.
  void define_engine(const Flags& flags, Sweep* sweep = nullptr);

  // By then the device is open, and the allocator's library loaded.
  virtual ExitStatus execute() = 0;

  // With its LoRA adapters.
  Model open(std::optional<TemplateOverride> chat_template = {}) const;
  LoadOptions load_options(const Model& model);
  // With drafts and the prefix cache, unless the flags turn them off.
  LoadOptions load_options(const Model& model, DraftFlags& drafts);
  // The same, after share_kv_cache().
  LoadOptions shared_load_options(const Model& model, DraftFlags& drafts);

  CommonFlags& common() { return common_; }
  EngineFlags& engine_flags() { return engine_; }

 private:
  CommonFlags common_;
  EngineFlags engine_;
  std::string allocator_name_{kDefaultAllocator};
  std::optional<std::string> trace_path_;
  AllocatorChoice allocator_;
  std::optional<TraceWriter> trace_;
};

// For many requests at once. Those that fit a lowered context are still answered.
void share_kv_cache(LoadOptions& options);

// `ab` has flags for several allocators, and shares these.
Parser<std::string> allocator_name();
void explain_allocators(const Flags& flags);
void define_trace(const Flags& flags, std::optional<std::string>& path);

}  // namespace tarn::cli
