#pragma once

#include "alloc/allocator.h"
#include "alloc/plugins/library.h"

namespace tarn {

// The heap of a malloc replacement, which lasts as long as the process. Throws if the library is not one.
Allocator& foreign_heap(const Library& library);

}  // namespace tarn
