#include "alloc/trace/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "alloc/allocator.h"
#include "alloc/trace/format.h"
#include "core/error.h"
#include "core/strings.h"

namespace tarn {
namespace {

using Kind = MemoryEvent::Kind;

constexpr auto kTracePhases = std::to_array<std::string_view>({"load", "prefill", "decode", "mixed", "idle"});
constexpr Index kReadBufferBytes = 65536;

Index parse_count(std::string_view text, std::string_view what) {
  if (const Index value = number_in<Index>(text).value_or(-1); value >= 0 && value <= kMaxBytes) return value;
  throw Error(fmt::format("'{:.40}' cannot be {}", text, what));
}

std::array<std::string_view, 6> fields_of(std::string_view line) {
  std::array<std::string_view, 6> fields;
  size_t count = 0;
  for (size_t start = 0; start <= line.size(); ++count) {
    const size_t end = std::min(line.find(',', start), line.size());
    if (count < fields.size()) fields[count] = line.substr(start, end - start);
    start = end + 1;
  }
  if (count != fields.size())
    throw Error(fmt::format("it has {} fields in place of 6, so the trace is truncated or damaged", count));
  return fields;
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
TraceReader::TraceReader(std::string path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (!file_.is_open() || fstat(file_.get(), &status) != 0)
    throw Error(At(path_), fmt::format("cannot open: {}", describe_errno(errno)), "check the path and its permissions");
  if (!S_ISREG(status.st_mode))
    throw Error(At(path_), "not a regular file, and a trace is read once for each sample", "save it to a file first");
  buffer_.resize(kReadBufferBytes);
  rewind();
}

void TraceReader::rewind() {
  lseek(file_.get(), 0, SEEK_SET);
  unread_ = {};
  line_number_ = 0;
  phase_ = kTracePhases[0];
  summary_ = {};
  check_signature();
}

std::optional<TraceStep> TraceReader::next() {
  try {
    while (const std::optional<std::string_view> line = next_line()) {
      if (!line->empty() && !line->starts_with('#') && *line != kTraceColumns) return parse(*line);
    }
  } catch (const Error& error) {
    throw error.within(fmt::format("{}, line {}", path_, line_number_))
        .with_remedy("mend that line, or record the trace again");
  }
  if (summary_.blocks == 0) throw Error(At(path_), "the trace is empty", "record one", ErrorCode::kTraceFile);
  return {};
}

std::optional<TraceStep> TraceReader::next_leftover() {
  if (live_.empty()) return {};
  if (leftovers_.empty()) {
    for (const auto& entry : live_) leftovers_.push_back(entry.first);
    std::ranges::sort(leftovers_);
  }
  const Index number = leftovers_.back();
  leftovers_.pop_back();
  const TraceStep& block = live_.at(number);
  return release(number, block.pool, block.bytes);
}

std::optional<std::string_view> TraceReader::next_line() {
  ++line_number_;
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string_view::npos) {
    if (unread_.size() == buffer_.size()) throw Error("it is too long for a trace");
    if (!refill()) break;
  }
  if (unread_.empty()) return {};
  const std::string_view line = unread_.substr(0, end);
  unread_.remove_prefix(std::min(line.size() + 1, unread_.size()));
  return trim_right(line);
}

// Returns false at the end of the file.
bool TraceReader::refill() {
  const size_t kept = unread_.size();
  std::char_traits<char>::move(buffer_.data(), unread_.data(), unread_.size());
  const ssize_t count = read_interruptibly(file_.get(), std::span(buffer_).subspan(kept));
  if (count < 0) throw Error(fmt::format("cannot read: {}", describe_errno(errno)), "check the disk");
  unread_ = {buffer_.data(), kept + count};
  return count > 0;
}

void TraceReader::check_signature() {
  if (!at_place(path_, [&] { return refill(); }))
    throw Error(At(path_), "the file is empty", "record a trace", ErrorCode::kTraceFile);
  unread_ = without_byte_order_mark(unread_);
  if (!unread_.starts_with(kTraceSignature))
    throw Error(At(path_), "not an allocation trace", "record one", ErrorCode::kTraceFile);
  unread_.remove_prefix(kTraceSignature.size());
  const std::string_view version = at_place(path_, [&] { return next_line(); }).value_or("");
  if (version.substr(0, version.find(',')) != std::to_string(kTraceVersion)) {
    throw Error(At(path_), fmt::format("version {:.20} of the trace format is not supported", version),
                "use the tarn that wrote it, or a newer one");
  }
}

TraceStep TraceReader::parse(std::string_view line) {
  const auto [event, block, pool_name, size, phase, operation] = fields_of(line);
  // A phase that this version does not know counts as the one before it.
  if (phase != phase_) {
    if (const auto* known = std::ranges::find(kTracePhases, phase); known != kTracePhases.end()) phase_ = *known;
  }
  if (event == "trim") return {.kind = Kind::kTrim, .phase = phase_};
  const auto* pool = std::ranges::find(kPools, pool_name, name_of);
  if (pool == kPools.end()) throw Error(fmt::format("the pool '{:.40}' is unknown", pool_name));
  const Index number = parse_count(block, "a block's number");
  const Index bytes = parse_count(size, "a size");
  if (event == "allocate") return allocate(number, *pool, bytes);
  if (event == "release") return release(number, *pool, bytes);
  throw Error(fmt::format("the event '{:.40}' is unknown", event));
}

TraceStep TraceReader::allocate(Index number, Pool pool, Index bytes) {
  if (free_slots_.empty()) free_slots_.push_back(std::ssize(live_));
  const TraceStep step = {Kind::kAllocate, pool, summary_.blocks++, free_slots_.back(), bytes, phase_};
  free_slots_.pop_back();
  if (!live_.emplace(number, step).second) throw Error(fmt::format("block {} is live already", number));
  live_bytes_ += bytes;
  if (live_bytes_ > kMaxBytes) throw Error("more is live than any machine holds");
  summary_.peak_live_bytes = std::max(summary_.peak_live_bytes, live_bytes_);
  return step;
}

TraceStep TraceReader::release(Index number, Pool pool, Index bytes) {
  const auto entry = live_.find(number);
  if (entry == live_.end() || entry->second.pool != pool || entry->second.bytes != bytes)
    throw Error(fmt::format("no block {} of that size is live in that pool", number));
  const TraceStep step = {Kind::kRelease, pool, entry->second.block, entry->second.slot, bytes, phase_};
  live_.erase(entry);
  free_slots_.push_back(step.slot);
  live_bytes_ -= bytes;
  return step;
}

TraceSummary check_trace(const std::string& path) {
  TraceReader reader(path);
  while (reader.next()) {
  }
  return reader.summary();
}

}  // namespace tarn
