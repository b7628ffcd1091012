#include "app/loaded_model.h"
#include "app/loading.h"
#include "app/prompter.h"
#include "app/terminal/answering.h"
#include "app/terminal/usage_report.h"
#include "app/user_json.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/machine.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "core/units.h"

namespace tarn {
namespace {

std::string read_prompt(const Options& options) {
  const bool is_raw = options.generate.raw;
  const auto read = [&](const std::string& path) {
    return is_raw ? decode_text(read_input(path)) : read_text_file(path);
  };
  if (!options.text.prompt) return read(text_path(options.text));
  std::string text = *options.text.prompt;
  if (!is_raw) require_text(text, "--prompt");
  const std::string piped = input_is_terminal() ? "" : read("-");
  // An instruction and a document must not run into each other.
  const bool touch = !text.empty() && !piped.empty() && trim_right(text) == text && trim_left(piped) == piped;
  return text + (touch && !is_raw ? "\n\n" : "") + piped;
}

Prompt make_prompt(const std::string& text, Prompter& prompter, const Options& options) {
  const GenerateFlags& flags = options.generate;
  if (flags.raw) return prompter.raw(text);
  JsonOutput messages = JsonOutput::array();
  if (!flags.system_prompt.value_or("").empty()) messages.push_back(make_message("system", *flags.system_prompt));
  messages.push_back(make_message("user", text));
  prompter.warn_of_unused(flags.settings);
  return prompter.chat({{"messages", messages}}, flags.settings);
}

JsonOutput stats_json(const Answer& answer, const LoadedModel& loaded, const Engine& engine, double load_seconds) {
  JsonOutput allocator = {{"name", loaded.memory().allocator_name()}};
  allocator.update(usage_json(loaded.memory()));
  JsonOutput stats = {{"load_s", load_seconds},
                      {"first_token_s", answer.first_token_seconds},
                      {"prefill_tok_s", answer.prefill_rate()},
                      {"decode_tok_s", answer.decode_rate()},
                      {"isa", loaded.model().kernels().isa},
                      {"kv_bytes", engine.kv_bytes()},
                      {"drafted_tokens", engine.draft_counts().drafted},
                      {"accepted_tokens", engine.draft_counts().accepted},
                      {"peak_rss_bytes", peak_rss_bytes()},
                      {"allocator", allocator}};
  stats.update(device_json(loaded.model()));
  return stats;
}

}  // namespace

void run_command(const Options& options) {
  const std::string text = read_prompt(options);
  if (!options.generate.raw && trim(text).empty())
    throw Error("the prompt is empty", "give some text with -p, -f or standard input");
  const std::string path = locate_model(options.model, Need::kWholeModel);
  const Stopwatch loading;
  const Checkpoint checkpoint = load_checkpoint(path, options.engine);
  EngineOptions wanted = engine_options(options.engine, checkpoint.config);
  wanted.max_num_seqs = 1;
  wanted.drafts = options.generate.drafts.value_or(true);
  Prompter prompter(path, options);
  Settings settings = options.generate.settings;
  settle_seed(settings);
  const Prompt prompt = make_prompt(text, prompter, options);
  const EngineRequest request = prompter.request(prompt, settings);
  check_request(request, wanted, checkpoint.config);
  const LoadedModel loaded(options.engine, checkpoint, {wanted, std::ssize(request.prompt) + 1});
  const double load_seconds = loading.seconds();

  Engine engine(loaded.model(), loaded.engine_options());
  const Answer answer = generate(engine, request, prompter.reply(prompt, settings), !options.json);
  if (const Index context = loaded.engine_options().context; answer.filled_context) {
    log::warn("stopped because the context of {} tokens is full; raise {} for more", context,
              context < wanted.context ? "the memory limit" : "-c");
  }
  if (settings.json_schema && !answer.reply.stopped() && !answer.filled_context)
    log::warn("the answer was cut short, and may not satisfy the schema; raise -n");
  if (options.generate.stats) {
    log::info("loaded in {:.2f} s; {} kernels; seed {}", load_seconds,
              options.engine.device.gpu ? "CUDA" : loaded.model().kernels().isa, *settings.seed);
    answer.log_speed();
    if (const DraftCounts counts = engine.draft_counts(); counts.drafted > 0)
      log::info("drafts: {} of {} accepted", counts.accepted, count_of(counts.drafted, "token"));
    log_usage(loaded.model(), engine.kv_bytes());
  }
  if (!options.json) return;
  write_json({{"text", answer.reply.text().answer},
              {"reasoning", answer.reply.text().reasoning},
              {"prompt_ids", request.prompt},
              {"ids", answer.reply.ids()},
              {"logprobs", answer.reply.logprobs()},
              {"finish_reason", answer.reply.finish_reason()},
              {"seed", *settings.seed},
              {"stats", stats_json(answer, loaded, engine, load_seconds)}});
}

}  // namespace tarn
