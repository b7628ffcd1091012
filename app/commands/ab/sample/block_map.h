#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "alloc/watcher.h"
#include "core/units.h"

namespace tarn::ab {

// Which addresses of each pool held live blocks, and when: a raster whose size does not depend on the run.
struct BlockMap {
  static constexpr int kLevels = 4;

  // Rows go up the addresses and leave out those that were never used. Each has a digit for each stretch of time: the
  // share of the row that was live at the peak, from 0 to kLevels. It is rounded up, so that any block shows.
  struct Raster {
    Index bytes = 0;  // of all rows together
    std::vector<std::string> rows = {};
  };

  double seconds = 0;
  std::array<Raster, kPools.size()> pools = {};

  const Raster& of(Pool pool) const { return pools[static_cast<size_t>(pool)]; }
  bool empty() const { return of(Pool::kTemporaries).rows.empty() && of(Pool::kCache).rows.empty(); }
};

void to_json(nlohmann::json& json, const BlockMap& map);
void from_json(const nlohmann::json& json, BlockMap& map);

// It keeps no record of single blocks, but a grid that becomes coarser whenever the addresses or the time outgrow it.
class BlockMapRecorder final : public Watcher {
 public:
  // Starts the clock. Blocks that are live by now stay on the map.
  void start();
  void on(const MemoryEvent& event) noexcept override;
  BlockMap finish() const;

 private:
  static constexpr Index kColumns = 160;

  // One pool's live bytes, in aligned ranges of addresses.
  class Grid {
   public:
    void count(const MemoryEvent& event, Index column);
    // Sets the columns from `first` to `last` to what is live now.
    void fill(Index first, Index last);
    void merge_columns();
    BlockMap::Raster raster(Index columns) const;

   private:
    struct Range {
      Index number;  // its address, in units of `range_bytes_`
      Index live = 0;
      std::vector<Index> peaks = std::vector<Index>(kColumns);
    };

    void merge_ranges();

    Index range_bytes_ = kCacheLine;
    std::vector<Range> ranges_;  // sorted; only those that were ever used
  };

  void advance_to(double seconds);

  std::array<Grid, kPools.size()> grids_;
  Stopwatch clock_;
  double column_seconds_ = 1e-6;
  Index column_ = 0;
  bool started_ = false;
  bool failed_ = false;
};

}  // namespace tarn::ab
