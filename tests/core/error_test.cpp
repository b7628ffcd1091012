#include "core/error.h"

#include <doctest/doctest.h>

namespace tarn {

TEST_CASE("an error keeps its parts as places are put around it") {
  const auto fail = [] { throw Error(At("line 3"), "it is odd; very", "mend it", ErrorCode::kInvalidJson); };
  try {
    at_place("a.json", [&] { at_place("a.json", fail); });
    FAIL("nothing was thrown");
  } catch (const Error& error) {
    CHECK(std::string(error.what()) == "a.json: line 3: it is odd; very; mend it");
    CHECK(error.cause() == "it is odd; very");
    CHECK(error.remedy() == "mend it");
    CHECK(error.code() == ErrorCode::kInvalidJson);
  }
}

}  // namespace tarn
