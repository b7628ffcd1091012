#pragma once

#include "alloc/allocator.h"

// The sources of host memory. They throw std::bad_alloc when the system refuses.
namespace tarn {

// The C library's heap.
Allocator& system_heap();

// Fresh pages, huge where the kernel allows: for weights, which are streamed through at every step.
Allocator& system_pages();

// Fresh pages of the usual size, so that little more is resident than is used.
Allocator& system_small_pages();

// Addresses with no memory behind them, for an allocator that gets its own elsewhere and asks only to be counted.
Allocator& system_placeholders();

}  // namespace tarn
