#include "app/api/openai/choices.h"
#include "app/cli/engine_command.h"
#include "app/cli/generate_flags.h"
#include "app/cli/label_flags.h"
#include "app/cli/prompt_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/commands.h"
#include "app/terminal/answering.h"
#include "app/terminal/usage_report.h"
#include "core/log.h"
#include "core/os/machine.h"
#include "core/units.h"
#include "models/service/messages.h"

namespace tarn {
namespace {

OrderedJson stats_json(const Answer& answer, const Service& service, double load_seconds) {
  const Memory& memory = service.runner().memory();
  OrderedJson allocator = {{"name", memory.allocator_name()}};
  allocator.update(usage_json(memory));
  OrderedJson stats = {{"load_s", load_seconds},
                       {"first_token_s", answer.first_token_seconds},
                       {"prefill_tok_s", answer.prefill_rate()},
                       {"decode_tok_s", answer.decode_rate()},
                       {"isa", service.runner().kernels().isa},
                       {"kv_bytes", service.engine().kv_bytes()},
                       {"drafted_tokens", service.engine().draft_counts().drafted},
                       {"accepted_tokens", service.engine().draft_counts().accepted},
                       {"peak_rss_bytes", peak_rss_bytes()},
                       {"allocator", allocator}};
  stats.update(device_json(service.runner()));
  return stats;
}

void log_stats(const Answer& answer, const Service& service, double load_seconds, Index seed) {
  const ModelRunner& runner = service.runner();
  log::info("loaded in {:.2f} s; {} kernels; seed {}", load_seconds,
            runner.memory().device().is_host() ? runner.kernels().isa : "CUDA", seed);
  answer.log_speed();
  if (const DraftCounts counts = service.engine().draft_counts(); counts.drafted > 0)
    log::info("drafts: {} of {} accepted", counts.accepted, count_of(counts.drafted, "token"));
  log_usage(service);
}

class RunCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"run",
            "One prompt, one streamed answer",
            {R"(tarn run model.gguf "Why is the sky blue?")", R"(cat notes.txt | tarn run model.gguf "Summarize:")",
             R"(tarn run model.gguf "What do these have in common?" -f notes.txt -f prompts.txt)"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    prompt_.define(flags, "The prompt; piped input follows it");
    text_.define_tokenizing(flags);
    generate_.define(flags);
    generate_.define_rendering(flags);
    labels_.define(flags);
    define_engine(flags);
  }

  ExitStatus execute() override {
    const Request request = read_request();
    const Model model = open(generate_.read_template());
    const Stopwatch loading;
    LoadOptions load = load_options(model);
    load.engine.max_num_seqs = 1;
    generate_.drafts.apply(model, load);
    if (!generate_.raw) model.input_processor().warn_of_unused(request.settings);
    const PreparedRequest prepared = model.prepare(request, load.engine.context);
    load.min_context = std::max(prepared.prompt_tokens() + 1, min_context(prepared.engine));
    load.scoring = prepared.labels.has_value();
    Service service(model, load);
    const double load_seconds = loading.seconds();

    const bool is_markdown = !generate_.raw && !prepared.has_schema && !prepared.labels;
    Answer answer = generate(service, prepared,
                             {.prints = !common().json,
                              .renders = is_markdown && !generate_.no_render,
                              .how_to_go_on = prepared.has_schema ? "" : "raise -n for more"});
    if (prepared.labels) answer.decode_seconds = 0;  // its tokens come all at once
    const Completion& completion = answer.completion;
    if (const Index context = service.engine_options().context; answer.has_filled_context()) {
      log::warn("stopped because the context of {} tokens is full; raise {} for more", context,
                context < load.engine.context ? "the memory limit" : "-c");
    } else if (request.settings.json_schema && !completion.has_stopped()) {
      log::warn("the answer was cut short, and may not satisfy the schema; raise -n");
    }
    if (generate_.stats) log_stats(answer, service, load_seconds, *request.settings.seed);
    if (common().json) {
      OrderedJson document = {
          {"text", completion.text.answer},       {"reasoning", completion.text.reasoning},
          {"prompt_ids", prepared.engine.prompt}, {"ids", completion.ids()},
          {"logprobs", completion.logprobs()},    {"finish_reason", api::finish_reason(completion)},
          {"seed", *request.settings.seed},       {"stats", stats_json(answer, service, load_seconds)}};
      if (prepared.has_schema) document["confidence"] = OrderedJson::object();
      api::add_confidence(completion.confidence, document);
      write_json(document);
    }
    return kDone;
  }

  Request read_request() {
    labels_.require_schema(generate_.settings);
    const std::string text = prompt_.read_with_input(generate_.raw);
    Request request = {.input = text,
                       .settings = generate_.settings,
                       .tokenizer = text_.tokenizer_options(),
                       .labelling = labels_.options};
    request.labelling.scores_fields = common().json;
    settle_seed(request.settings);
    if (generate_.raw) return request;
    if (trim(text).empty()) throw Error("the prompt is empty", "give some text with -p, -f or standard input");
    request.input = ChatInput{.messages = OrderedJson::array({make_message("user", text)}),
                              .system_prompt = generate_.system_prompt};
    return request;
  }

  cli::PromptFlags prompt_;
  cli::TextFlags text_;
  cli::GenerateFlags generate_;
  cli::LabelFlags labels_;
};

}  // namespace

std::unique_ptr<cli::Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace tarn
