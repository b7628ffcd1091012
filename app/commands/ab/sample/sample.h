#pragma once

#include "app/commands/ab/sample/workload.h"

// The child's side of a comparison: one allocator, once.
namespace tarn::ab {

// What the parent sends on standard input. The rest is in the flags that both were given.
struct Order {
  std::string allocator;
  std::string model_path;
  Workload workload;
  bool records_timeline = false;
  std::string trace_path;  // empty for no trace

  std::string serialize() const;
};

// Reads an order, carries it out, and prints what it measured as a last line of JSON.
void take_sample(const AbFlags& flags);

}  // namespace tarn::ab
