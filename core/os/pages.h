#pragma once

#include "core/basics.h"

// Virtual memory, beyond what POSIX offers.
namespace tarn {

// Asks for transparent huge pages in a range from mmap(). The kernel is free to ignore it.
void advise_huge_pages(void* begin, size_t bytes);

// Counts the pages in RAM among those that start within the range, so that adjacent ranges share none.
Index resident_pages(void* begin, size_t bytes);

// Returns the free pages of the C library's heap to the kernel.
void trim_c_heap();

// Makes the threads that start from now on share that heap's one arena. With an arena each, what one thread frees is of
// no use to the others, and the resident set creeps up.
void share_c_heap_among_threads();

}  // namespace tarn
