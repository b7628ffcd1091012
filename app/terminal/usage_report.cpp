#include "app/terminal/usage_report.h"

#include <nlohmann/json.hpp>

#include "core/log.h"
#include "core/os/machine.h"
#include "core/units.h"

namespace tarn {
namespace {

OrderedJson to_json(const Usage& usage) {
  OrderedJson json = {{"calls", usage.requested.calls},
                      {"upstream_calls", usage.reserved.calls},
                      {"hit_rate", usage.hit_rate()},
                      {"peak_bytes", usage.requested.peak_bytes},
                      {"peak_reserved_bytes", usage.reserved.peak_bytes},
                      {"page_faults", usage.page_faults}};
  if (const auto& driver = usage.driver) {
    json["driver"] = {{"used_bytes", driver->used},
                      {"peak_used_bytes", driver->peak_used},
                      {"reserved_bytes", driver->reserved},
                      {"peak_reserved_bytes", driver->peak_reserved}};
  }
  return json;
}

}  // namespace

OrderedJson usage_json(const Memory& memory) {
  std::array<Usage, kPools.size()> pools;
  std::ranges::transform(kPools, pools.begin(), [&](Pool pool) { return memory.usage(pool); });
  Usage total = memory.usage();
  total.page_faults = pools[0].page_faults + pools[1].page_faults;  // reporting causes some too
  OrderedJson json = to_json(total);
  for (size_t i = 0; i < kPools.size(); ++i) json[std::string(name_of(kPools[i]))] = to_json(pools[i]);
  return json;
}

OrderedJson device_json(const ModelRunner& runner) {
  const std::optional<GraphCounts> graphs = runner.decoder().backend().graph_counts();
  if (!graphs) return OrderedJson::object();
  return {{"isa", "cuda"},
          {"gpu", runner.memory().device().name()},
          {"graphs",
           {{"captures", graphs->captures},
            {"replays", graphs->replays},
            {"eager_steps", graphs->eager_steps},
            {"bytes", graphs->bytes}}}};
}

void log_usage(const Service& service) {
  const ModelRunner& runner = service.runner();
  const Memory& memory = runner.memory();
  log::info("memory: weights {}, cache {}, peak RSS {}", format_bytes(memory.weights_bytes()),
            format_bytes(service.engine().kv_bytes()), format_bytes(peak_rss_bytes()));
  for (const Pool pool : kPools) {
    const Usage usage = memory.usage(pool);
    log::info("{}, {}: {} calls, {} upstream ({:.1f}% hits); peak {} live, {} reserved; {} page faults",
              memory.allocator_name(), name_of(pool), usage.requested.calls, usage.reserved.calls,
              100 * usage.hit_rate(), format_bytes(usage.requested.peak_bytes), format_bytes(usage.reserved.peak_bytes),
              usage.page_faults);
    if (const auto& driver = usage.driver) {
      log::info("  by the driver: {} used (peak {}), {} reserved (peak {})", format_bytes(driver->used),
                format_bytes(driver->peak_used), format_bytes(driver->reserved), format_bytes(driver->peak_reserved));
    }
  }
  if (const std::optional<GraphCounts> graphs = runner.decoder().backend().graph_counts()) {
    log::info("graphs: {}, {}, {}; {} of memory", count_of(graphs->captures, "capture"),
              count_of(graphs->replays, "replay"), count_of(graphs->eager_steps, "eager step"),
              format_bytes(graphs->bytes));
  }
}

}  // namespace tarn
