#include "app/cli/engine_command.h"

#include "app/cli/file_uses.h"

namespace tarn::cli {

void share_kv_cache(LoadOptions& options) {
  constexpr Index kMinSharedContext = 16;
  options.min_context = kMinSharedContext;
  options.shares_kv_cache = true;
}

Parser<std::string> allocator_name() {
  return any_text().suggesting(replace_all(list_names(allocator_kinds(), &AllocatorKind::name), ",", ""));
}

void explain_allocators(const Flags& flags) {
  std::string help = "Allocators, as NAME[:KEY=VALUE]…:\n";
  for (const AllocatorKind& kind : allocator_kinds()) {
    help += fmt::format("  {:<30}{}\n", kind.name, kind.summary);
    for (const AllocatorKind::Option& option : kind.options)
      help += fmt::format("    {:<28}{}\n", fmt::format("{}={}", option.key, option.value), option.summary);
  }
  flags.explain(help);
}

void define_trace(const Flags& flags, std::optional<std::string>& path) {
  flags.option("--alloc-trace", "FILE", path, any_text(), "Record each allocation and release, for `tarn ab --replay`");
}

void EngineCommand::define_engine(const Flags& flags, Sweep* sweep) {
  engine_.define(flags, sweep);
  const Flags group = flags.under(EngineFlags::kHeading);
  group.option("--allocator", "NAME", allocator_name_, allocator_name(),
               fmt::format("For temporaries and the KV cache; see below ({})", kDefaultAllocator));
  define_trace(group, trace_path_);
  explain_allocators(flags);
}

ExitStatus EngineCommand::run(const CommandLine& /*command_line*/) {
  engine_.settle({&allocator_name_, 1}, trace_path_.has_value());
  allocator_ = choose_allocator_on(*engine_.device, allocator_name_);
  note_plugin(allocator_name_);
  if (trace_path_) {
    claim_output("--alloc-trace", *trace_path_);
    trace_.emplace(*trace_path_);
  }
  const ExitStatus status = execute();
  if (trace_) trace_->finish();
  return status;
}

Model EngineCommand::open(std::optional<TemplateOverride> chat_template) const {
  return open_model({.model = common_.model, .loras = engine_.loras, .chat_template = std::move(chat_template)});
}

LoadOptions EngineCommand::load_options(const Model& model) {
  LoadOptions options = engine_.load_options(model, allocator_);
  if (trace_) {
    options.watchers = {&*trace_};
    options.engine.step_clock = nullptr;  // so that the same command gives the same trace
  }
  return options;
}

LoadOptions EngineCommand::load_options(const Model& model, DraftFlags& drafts) {
  LoadOptions options = load_options(model);
  drafts.apply(model, options);
  options.engine.prefix_cache = !engine_.no_prefix_cache;
  return options;
}

LoadOptions EngineCommand::shared_load_options(const Model& model, DraftFlags& drafts) {
  LoadOptions options = load_options(model, drafts);
  share_kv_cache(options);
  return options;
}

}  // namespace tarn::cli
