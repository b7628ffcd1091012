#include "app/commands/ab/sample/block_map.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace tarn::ab {
namespace {

// Many more ranges than rows, so that little of a row is addresses that were never used.
constexpr Index kMaxMapRanges = 512;
constexpr Index kMaxMapRows = 48;

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BlockMap::Raster, bytes, rows)

void to_json(nlohmann::json& json, const BlockMap& map) { json = {{"seconds", map.seconds}, {"pools", map.pools}}; }

void from_json(const nlohmann::json& json, BlockMap& map) {
  json.at("seconds").get_to(map.seconds);
  json.at("pools").get_to(map.pools);
}

void BlockMapRecorder::Grid::count(const MemoryEvent& event, Index column) {
  const auto begin = reinterpret_cast<Index>(event.block);
  const Index end = begin + event.bytes;
  while (std::ssize(ranges_) > kMaxMapRanges || event.bytes / range_bytes_ > kMaxMapRanges) merge_ranges();
  auto range = std::ranges::lower_bound(ranges_, begin / range_bytes_, {}, &Range::number);
  for (Index at = begin; at < end; ++range) {
    const Index number = at / range_bytes_;
    if (range == ranges_.end() || range->number != number) range = ranges_.insert(range, {number});
    const Index bytes = std::min(end, (number + 1) * range_bytes_) - at;
    range->live += event.kind == MemoryEvent::Kind::kAllocate ? bytes : -bytes;
    range->peaks[column] = std::max(range->peaks[column], range->live);
    at += bytes;
  }
}

void BlockMapRecorder::Grid::fill(Index first, Index last) {
  for (Range& range : ranges_) std::fill(range.peaks.begin() + first, range.peaks.begin() + last + 1, range.live);
}

void BlockMapRecorder::Grid::merge_columns() {
  for (Range& range : ranges_) {
    for (Index i = 0; i < kColumns; ++i) {
      range.peaks[i] = i < kColumns / 2 ? std::max(range.peaks[2 * i], range.peaks[2 * i + 1]) : 0;
    }
  }
}

void BlockMapRecorder::Grid::merge_ranges() {
  range_bytes_ *= 2;
  for (Range& range : std::exchange(ranges_, {})) {
    range.number /= 2;
    if (ranges_.empty() || ranges_.back().number != range.number) {
      ranges_.push_back(std::move(range));
    } else {
      ranges_.back().live += range.live;
      for (Index i = 0; i < kColumns; ++i) ranges_.back().peaks[i] += range.peaks[i];
    }
  }
}

BlockMap::Raster BlockMapRecorder::Grid::raster(Index columns) const {
  const Index count = std::ssize(ranges_);
  const Index rows = std::min(count, kMaxMapRows);
  BlockMap::Raster raster = {.bytes = count * range_bytes_};
  for (Index row = 0; row < rows; ++row) {
    const Index first = row * count / rows;
    const Index end = (row + 1) * count / rows;
    std::string& digits = raster.rows.emplace_back();
    for (Index column = 0; column < columns; ++column) {
      Index live = 0;
      for (Index i = first; i < end; ++i) live += ranges_[i].peaks[column];
      digits += static_cast<char>('0' + ceil_div(live * BlockMap::kLevels, (end - first) * range_bytes_));
    }
  }
  return raster;
}

void BlockMapRecorder::start() {
  for (Grid& grid : grids_) grid.fill(0, 0);
  clock_ = {};
  started_ = true;
}

void BlockMapRecorder::on(const MemoryEvent& event) noexcept try {
  if (failed_) return;
  if (started_) advance_to(clock_.seconds());
  if (event.kind != MemoryEvent::Kind::kTrim) grids_[static_cast<size_t>(event.pool)].count(event, column_);
} catch (const std::bad_alloc&) {
  failed_ = true;
}

void BlockMapRecorder::advance_to(double seconds) {
  for (;;) {
    const Index column = std::min(static_cast<Index>(seconds / column_seconds_), kColumns - 1);
    if (column > column_) {
      for (Grid& grid : grids_) grid.fill(column_ + 1, column);
      column_ = column;
    }
    if (seconds < column_seconds_ * kColumns) return;
    for (Grid& grid : grids_) grid.merge_columns();
    column_seconds_ *= 2;
    column_ /= 2;
  }
}

BlockMap BlockMapRecorder::finish() const {
  if (failed_) return {};
  BlockMap map = {.seconds = column_seconds_ * static_cast<double>(column_ + 1)};
  for (size_t i = 0; i < grids_.size(); ++i) map.pools[i] = grids_[i].raster(column_ + 1);
  return map;
}

}  // namespace tarn::ab
