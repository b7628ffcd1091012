#include "alloc/adaptors/trace.h"

#include <fcntl.h>

#include <filesystem>
#include <map>
#include <utility>

#include "alloc/allocator.h"
#include "core/error.h"
#include "core/os/mapped_file.h"
#include "core/strings.h"

namespace tarn {
namespace {

using Kind = MemoryEvent::Kind;

constexpr std::string_view kSignature = "# tarn allocation trace version ";
constexpr Index kVersion = 1;
constexpr std::string_view kColumns = "event,block,pool,bytes,phase,operation";

// An editor may have put a byte order mark first.
std::string_view without_bom(std::string_view text) { return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0); }

int create(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    const MappedFile old(path);
    if (old.size() > 0 && !without_bom(old.text()).starts_with(kSignature)) {
      throw Error(At(path), "the file exists and is not a trace", "remove it, or give the trace another name",
                  ErrorCode::kTraceFile);
    }
  }
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0)
    throw Error(At(path), fmt::format("cannot write: {}", describe_errno(errno)), "give the trace another path",
                ErrorCode::kTraceFile);
  return file;
}

Index parse_count(std::string_view text, std::string_view what) {
  if (const Index value = number_in<Index>(text).value_or(-1); value >= 0 && value <= kMaxBytes) return value;
  throw Error(fmt::format("'{:.40}' cannot be {}", text, what));
}

class TraceParser {
 public:
  // A line is a step, and may leave a block to release at the end. No buffer grows, since freeing a large one would
  // raise glibc's threshold for mmap, and so change the replay.
  explicit TraceParser(Index lines) { trace_.steps.reserve(2 * lines); }

  void add(std::string_view line) {
    const std::vector<std::string_view> fields = split(line, ',');
    if (fields.size() != 6)
      throw Error(fmt::format("it has {} fields in place of 6, so the trace is truncated or damaged", fields.size()));
    if (fields[0] == "trim") return trace_.steps.push_back({Kind::kTrim, Pool::kTemporaries, 0, 0});
    const auto* pool = std::ranges::find(kPools, fields[2], name_of);
    if (pool == kPools.end()) throw Error(fmt::format("the pool '{:.40}' is unknown", fields[2]));
    const Index number = parse_count(fields[1], "a block's number");
    const Index bytes = parse_count(fields[3], "a size");
    if (fields[0] == "allocate") return allocate(number, *pool, bytes);
    if (fields[0] != "release") throw Error(fmt::format("the event '{:.40}' is unknown", fields[0]));
    const auto block = live_.find(number);
    if (block == live_.end() || block->second.pool != *pool || block->second.bytes != bytes) {
      throw Error(fmt::format("no block {} of that size is live in that pool", number));
    }
    release(block);
  }

  Trace finish() {
    while (!live_.empty()) release(std::prev(live_.end()));
    return std::move(trace_);
  }

 private:
  void allocate(Index number, Pool pool, Index bytes) {
    const Trace::Step& step = trace_.steps.emplace_back(Trace::Step{Kind::kAllocate, pool, trace_.blocks++, bytes});
    if (!live_.emplace(number, step).second) throw Error(fmt::format("block {} is live already", number));
    live_bytes_ += bytes;
    if (live_bytes_ > kMaxBytes) throw Error("more is live than any machine holds");
    trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  }

  void release(std::map<Index, Trace::Step>::iterator block) {
    trace_.steps.emplace_back(block->second).kind = Kind::kRelease;
    live_bytes_ -= block->second.bytes;
    live_.erase(block);
  }

  Trace trace_;
  std::map<Index, Trace::Step> live_;  // by their numbers in the file
  Index live_bytes_ = 0;
};

}  // namespace

TraceWriter::TraceWriter(std::string path) : path_(std::move(path)), file_(create(path_)) {}

void TraceWriter::on(const MemoryEvent& event) noexcept try {
  const auto out = std::back_inserter(pending_);
  if (!std::exchange(started_, true)) {
    if (ftruncate(file_.get(), 0) != 0 && errno != EINVAL) failure_ = errno;  // a pipe has nothing to cut
    fmt::format_to(out, "{}{}\n{}\n", kSignature, kVersion, kColumns);
  }
  if (event.kind == Kind::kTrim) {
    fmt::format_to(out, "trim,,,,{},\n", event.phase);
  } else if (event.kind == Kind::kAllocate) {
    numbers_[event.block] = next_number_;
    fmt::format_to(out, "allocate,{},{},{},{},{}\n", next_number_++, name_of(event.pool), event.bytes, event.phase,
                   event.operation);
  } else {
    fmt::format_to(out, "release,{},{},{},{},\n", numbers_[event.block], name_of(event.pool), event.bytes, event.phase);
    numbers_.erase(event.block);
  }
  if (pending_.size() > 65536) flush();
} catch (const std::exception&) {
  failure_ = ENOMEM;
}

void TraceWriter::finish() {
  flush();
  if (failure_ != 0)
    throw Error(At(path_), fmt::format("cannot write: {}", describe_errno(failure_)), "give the trace another path",
                ErrorCode::kTraceFile);
}

void TraceWriter::flush() noexcept {
  if (failure_ == 0 && !file_.write_all(pending_)) failure_ = errno;
  pending_.clear();
}

Trace read_trace(const std::string& path) {
  const MappedFile file(path);
  if (file.size() == 0) throw Error(At(path), "the file is empty", "record a trace", ErrorCode::kTraceFile);
  if (!without_bom(file.text()).starts_with(kSignature))
    throw Error(At(path), "not an allocation trace", "record one", ErrorCode::kTraceFile);
  std::string_view rest = without_bom(file.text());
  TraceParser parser(std::ranges::count(rest, '\n') + 1);
  for (Index number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line = line.substr(0, line.find_last_not_of("\r \t") + 1);
    if (number == 1) {
      const std::string_view version = line.substr(std::min(kSignature.size(), line.size()));
      if (version.substr(0, version.find(',')) != std::to_string(kVersion)) {
        throw Error(At(path), fmt::format("version {:.20} of the trace format is not supported", version),
                    "use the tarn that wrote it, or a newer one");
      }
    }
    try {
      if (!line.empty() && !line.starts_with('#') && line != kColumns) parser.add(line);
    } catch (const Error& error) {
      throw error.within(fmt::format("{}, line {}", path, number))
          .with_remedy("mend that line, or record the trace again");
    }
  }
  Trace trace = parser.finish();
  if (trace.blocks == 0) throw Error(At(path), "the trace is empty", "record one", ErrorCode::kTraceFile);
  return trace;
}

}  // namespace tarn
