#pragma once

#include "app/commands/ab/report/html/markup.h"

// The page's sections of charts. Each leaves out the arms that did not measure what it shows, and is empty if none did.
namespace tarn::ab::html {

// For each metric, every sample and the interval of each ratio.
std::string sample_charts(const std::vector<Series>& series);

// Latency by percentile.
std::string latency_charts(const std::vector<Series>& series);

// All arms' RSS over time, and what each holds beside what is live.
std::string memory_charts(const std::vector<Series>& series);

// Live blocks by address and time.
std::string block_maps(const std::vector<Series>& series);

}  // namespace tarn::ab::html
