#include "app/commands/ab/sample/sample.h"

#include <nlohmann/json.hpp>

#include "alloc/adaptors/trace.h"
#include "app/commands/ab/sample/replay.h"
#include "app/terminal/usage_report.h"
#include "core/os/machine.h"
#include "core/units.h"

namespace tarn::ab {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload::Item, prompt, new_tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload, items, is_conversation, parallel)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, allocator, model_path, workload, records_timeline, trace_path)

namespace {

// Live and reserved bytes over time, in a bounded number of points. Each has the peaks of its stretch.
class Timeline final : public Watcher {
 public:
  using Point = std::array<double, 3>;  // seconds, live, reserved

  void restart() { *this = {}; }
  const std::vector<Point>& points() const { return points_; }

  void on(const MemoryEvent& event) noexcept override {
    add({clock_.seconds(), static_cast<double>(event.live_bytes), static_cast<double>(event.reserved_bytes)});
    if (points_.size() < kMaxPoints) return;
    stretch_ *= 2;
    for (const Point& point : std::exchange(points_, {})) add(point);
  }

 private:
  static constexpr size_t kMaxPoints = 400;

  void add(const Point& point) {
    if (points_.empty() || point[0] >= points_.back()[0] + stretch_) return points_.push_back(point);
    for (const int i : {1, 2}) points_.back()[i] = std::max(points_.back()[i], point[i]);
  }

  Stopwatch clock_;
  double stretch_ = 1e-6;
  std::vector<Point> points_;
};

void measure(Memory& memory, Timeline& timeline, FunctionRef<Outcome()> work) {
  memory.trim();  // or whatever loading left in the heap would spare some allocators their page faults
  memory.reset_counts();
  reset_peak_rss();
  timeline.restart();
  const auto [seconds, hash] = work();
  OrderedJson counts = usage_json(memory);
  counts["peak_rss_bytes"] = peak_rss_bytes();
  write_output("\n");  // a plug-in may have printed something
  write_json({{"seconds", seconds}, {"hash", hash}, {"counts", counts}, {"timeline", timeline.points()}});
}

}  // namespace

// Paths need not be UTF-8, which JSON's text insists on.
std::string Order::serialize() const {
  std::string bytes;
  nlohmann::json::to_cbor(*this, bytes);
  return bytes;
}

void take_sample(const AbFlags& flags) {
  lseek(STDIN_FILENO, 0, SEEK_SET);  // loading a library may have restarted this process
  const auto order = nlohmann::json::from_cbor(read_input("-")).get<Order>();
  const AllocatorChoice allocator = cli::choose_allocator_on(*flags.engine.device, order.allocator);
  Timeline timeline;
  std::optional<TraceWriter> trace_writer;
  std::vector<Watcher*> watchers;
  if (order.records_timeline) watchers.push_back(&timeline);
  if (!order.trace_path.empty()) watchers.push_back(&trace_writer.emplace(order.trace_path));

  if (flags.replay) {
    TraceReplay replay(*flags.replay);
    Memory memory(allocator, {.limit = effective_memory_limit(flags.engine.memory_limit, *allocator.device),
                              .watchers = watchers});
    measure(memory, timeline, [&] {
      const ReplayResult result = replay.run(memory, [](FunctionRef<void()> trim) { trim(); });
      return Outcome{result.seconds, result.hash};
    });
  } else {
    const Model model = cli::open_model({.model = order.model_path, .loras = flags.engine.loras});
    LoadOptions load = load_options_for(order.workload, flags.engine, model, allocator);
    load.watchers = watchers;
    Service service(model, load);
    measure(service.runner().memory(), timeline, [&] { return run_workload(order.workload, service); });
  }
  if (trace_writer) trace_writer->finish();
}

}  // namespace tarn::ab
