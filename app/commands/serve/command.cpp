#include <filesystem>

#include "alloc/system.h"
#include "app/cli/engine_command.h"
#include "app/cli/generate_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/commands.h"
#include "app/commands/serve/flags.h"
#include "app/commands/serve/router.h"
#include "app/http/server.h"
#include "app/terminal/streams.h"
#include "app/terminal/usage_report.h"
#include "core/log.h"
#include "core/os/pages.h"
#include "core/units.h"

namespace tarn {
namespace serve {
namespace {

// Of the memory limit, for connections and for requests that are being read. A small limit gives up a quarter.
constexpr Index kServerBytes = 64 * kMiB;

constexpr std::chrono::milliseconds kSignalLatency(100);
constexpr double kIdleSecondsBeforeTrim = 10;
// The C library would otherwise keep what the largest burst of requests has ever taken.
constexpr double kSecondsBetweenHeapTrims = 1;

// Clients need not learn where the model is kept.
std::string default_name(const Model& model) {
  const std::filesystem::path path = model.name();
  if (!std::filesystem::exists(path)) return model.name();
  const std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

// A forward pass that fails costs one request, so that the next pass is smaller. Returns whether there was work.
bool step(Service& service) {
  try {
    return service.step(kSignalLatency, [] { check_interrupt(); });
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& exception) {
    const Error error = http::to_error(exception);
    if (error.code() == ErrorCode::kDevice) throw;  // only a new process can use it again
    service.fail_newest(error);
  }
  return true;
}

void run_until_interrupted(Service& service, Metrics& metrics) try {
  Stopwatch since_work;
  Stopwatch since_heap_trim;
  for (bool is_trimmed = true;;) {
    check_interrupt();
    if (step(service)) {
      since_work = {};
      is_trimmed = false;
    } else if (!is_trimmed && since_work.seconds() > kIdleSecondsBeforeTrim) {
      service.trim();
      is_trimmed = true;
    }
    if (since_heap_trim.seconds() > kSecondsBetweenHeapTrims) {
      system_heap().trim();
      since_heap_trim = {};
    }
    metrics.sample(service);
  }
} catch (const Interrupted&) {
  handle_signals();  // a second one ends the process at once
}

class ServeCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"serve",
            "Answer OpenAI's and Anthropic's APIs over HTTP",
            {"tarn serve model.gguf", "tarn serve model.gguf --port 8000 --memory-limit 8GiB --cache-dir kv-cache"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    server_.define(flags);
    text_.define_tokenizing(flags);
    generate_.define(flags);
    flags.hide("--raw");
    engine_flags().parallel = 16;
    define_engine(flags);
  }

  ExitStatus execute() override {
    check_flags();
    server_.settle();
    share_c_heap_among_threads();
    http::Listener listener(server_.host, server_.port);  // first, so that a port in use costs no wait for the model
    server_.access.checks_host = listener.is_loopback();
    if (!listener.is_loopback() && !server_.access.key)
      log::warn("anyone who can reach {} can use it; set a key with --api-key or TARN_API_KEY", listener.url());

    const Model model = open(generate_.read_template());
    const LoadOptions options = server_load_options(model);
    Service service(model, options);
    if (const Index context = service.engine_options().context; context < options.engine.context)
      log::info("the memory limit leaves a context of {}", count_of(context, "token"));
    serve(std::move(listener), model, service);
    service.flush();
    if (generate_.stats) log_usage(service);
    return kInterrupted;
  }

  void check_flags() {
    if (generate_.raw) throw UsageError("serve has no --raw", "send raw texts to /v1/completions");
    if (server_.cache_dir && engine_flags().no_prefix_cache)
      throw UsageError("--cache-dir keeps the prefix cache, which --no-prefix-cache turns off", "drop one");
  }

  LoadOptions server_load_options(const Model& model) {
    const InputProcessor& input = model.input_processor();
    if (generate_.template_file) input.chat_template();  // a bad one fails the start, rather than each request
    input.warn_of_unused(generate_.settings);

    LoadOptions load = shared_load_options(model, generate_.drafts);
    load.engine.favors_latency = true;
    load.fills_memory = true;
    load.reserved_bytes = std::min(kServerBytes, load.memory_limit.value_or(kUnlimited) / 4);
    if (server_.cache_dir) load.disk_cache = {*server_.cache_dir, server_.cache_dir_limit};
    return load;
  }

  // Returns when it is told to end, and every connection has.
  void serve(http::Listener listener, const Model& model, Service& service) {
    const std::string url = listener.url();
    const std::string name = server_.alias.value_or(default_name(model));
    Metrics metrics;
    metrics.sample(service);
    const api::RequestDefaults defaults = {generate_.settings, generate_.system_prompt, text_.tokenizer_options()};
    Router router(model, service, metrics,
                  {.model_name = name,
                   .defaults = defaults,
                   .access = server_.access,
                   .max_queue = server_.max_queue,
                   .logs_requests = server_.logs_requests});
    defer_all_signals();
    const http::Server server(std::move(listener), server_.limits, router);
    write_aside(fmt::format("tarn: listening on {}\n", url));  // even with -q, since scripts wait for it
    if (common().json) write_json({{"url", url}, {"model", name}, {"context", service.engine_options().context}});
    run_until_interrupted(service, metrics);
  }

  ServerFlags server_;
  cli::TextFlags text_;
  cli::GenerateFlags generate_;
};

}  // namespace
}  // namespace serve

std::unique_ptr<cli::Command> make_serve_command() { return std::make_unique<serve::ServeCommand>(); }

}  // namespace tarn
