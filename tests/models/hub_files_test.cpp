#include "models/hub/hub_files.h"

#include <doctest/doctest.h>

#include "models/io/gguf/gguf_model.h"

namespace tarn {

TEST_CASE("hub names are told from paths") {
  const HubName name = HubName::parse("Qwen/Qwen3-0.6B-GGUF:Q8_0").value_or(HubName());
  CHECK(name.id() == "Qwen/Qwen3-0.6B-GGUF");
  CHECK(name.quant == "Q8_0");
  for (const char* path : {"model", "a/b.gguf", "a/b/c", "/a", "./a", "../a", "a/..", "a/", "a/b:", "a b/c", "a:b/c"}) {
    CHECK_MESSAGE(!HubName::parse(path), std::string(path));
  }
}

TEST_CASE("a quantization picks its own file, with all its shards") {
  using Files = std::vector<std::string>;
  const Files shards = {"Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"};
  const Files files = {"README.md",     "a-mmproj-f16.gguf", "m-BF16.gguf", "m.f16.gguf",
                       "m-Q4_K_M.gguf", "m-Q6_K_L.gguf",     shards[1],     shards[0]};
  CHECK(choose_gguf(files, "") == Files{"m-Q4_K_M.gguf"});
  CHECK(choose_gguf(files, "F16") == Files{"m.f16.gguf"});
  CHECK(choose_gguf(files, "q8_0") == shards);
  CHECK(choose_gguf(files, "Q6_K").empty());
  CHECK(choose_gguf({"MTP/m-Q8_0.gguf", "eagle3-m-Q8_0.gguf", "m-MTP-Q8_0.gguf"}, "") == Files{"m-MTP-Q8_0.gguf"});
  CHECK(choose_gguf({"m-IQ2_XS.gguf", "only.gguf"}, "") == Files{"only.gguf"});
}

TEST_CASE("each GGUF has a tag that picks it") {
  const std::vector<std::string> files = {
      "Qwen2.5-0.5B.q8_0.gguf", "m-Q4_0.gguf", "m-Q4_0-imat.gguf",          "a/m-F16.gguf",
      "b/m-F16.gguf",           "model.gguf",  "m-Q6_K-00002-of-00002.gguf"};
  std::vector<std::string> tags;
  for (const std::string& model : gguf_models(files)) {
    tags.push_back(quant_of(model, files));
    CHECK(choose_gguf(files, tags.back()) == gguf_shards(model));
  }
  CHECK(tags == std::vector<std::string>{"q8_0", "F16", "b-m-F16.gguf", "Q4_0", "Q4_0.gguf", "Q6_K", "model.gguf"});
}

}  // namespace tarn
