#include "models/hub/hub_files.h"

#include <doctest/doctest.h>

#include "models/io/gguf/gguf_model.h"

namespace tarn {

TEST_CASE("hub names are told from paths") {
  const HubName name = HubName::parse("Qwen/Qwen3-0.6B-GGUF:Q8_0").value_or(HubName());
  CHECK(name.id() == "Qwen/Qwen3-0.6B-GGUF");
  CHECK(name.quant == "Q8_0");
  for (const char* path :
       {"model", "a/b.gguf", "a/b/c", "/a", "./a", "../a", "a/..", "a/", "a/b:c:d", "a/b:", "a b/c", "a:b/c"}) {
    CHECK_MESSAGE(!HubName::parse(path), std::string(path));
  }
}

TEST_CASE("a hub name can be pasted in many ways") {
  const auto check = [](const std::string& meaning, std::initializer_list<std::string> spellings) {
    for (const std::string& text : spellings)
      CHECK_MESSAGE(HubName::parse(text).value_or(HubName()).text() == meaning, text);
  };
  check("a/b", {"a/b/", " a/b\n", "a/b:latest", "hf.co/a/b", "hf://a/b", "hf://models/a/b@main", "https://hf.co/a/b/",
                "HTTP://www.HuggingFace.co/a/b#usage", "huggingface.co/a/b/tree/main", "hf.co/a/b?library=transformers",
                "hf.co/a/b/blob/main/model-00001-of-00002.safetensors"});
  check("a/b:Q4_K_M", {"hf.co/a/b:Q4_K_M", "https://huggingface.co/a/b:Q4_K_M", "hf://a/b:Q4_K_M"});
  check("hf://a/b/c/d%2Be.gguf",
        {"hf://a/b/c/d+e.gguf", "hf.co/a/b/blob/main/c/d%2Be.gguf", "hf.co/a/b/resolve/main/c/d+e.gguf?download=true",
         "hf.co/a/b?x=1&show_file_info=c%2Fd%2Be.gguf"});
  check("hf://a/b/Q8_0", {"hf.co/a/b/tree/main/Q8_0/"});
  for (const char* other : {"hf.co/a", "hf.co/../b", "hf.co/spaces/a/b", "https://example.com/a/b", "hf.co.uk/a/b"}) {
    CHECK_MESSAGE(!HubName::parse(other), std::string(other));
  }
  CHECK_THROWS(HubName::parse("hf://a/b@v2/c.gguf"));
}

TEST_CASE("the default is the type nearest to Q4_K_M") {
  const std::vector<std::string> best_first = {
      "m-Q4_K_M.gguf",    "m-Q4_K_M-imatrix.gguf", "UD-Q4_K_XL/m-UD-Q4_K_XL-00001-of-00002.gguf",
      "m.i1-Q4_K_S.gguf", "m_iq4_xs.gguf",         "m-MXFP4_MOE.gguf",
      "m-q4.gguf",        "m-q5km.gguf",           "Q6_K/model.gguf",
      "m-Q8_0.gguf",      "m-UD-IQ3_XXS.gguf",     "m-BF16.gguf",
      "m-F1.gguf",        "m-bf16-Q2_K.gguf",      "m-UD-IQ1_S.gguf"};
  std::vector<std::string> files = {"m-UD-TQ1_0.gguf",    "m-Q4_0_4_8.gguf",  "m-IQ4_KS.gguf",
                                    "m-Q4_K_R4.gguf",     "m-NVFP4.gguf",     "ggml-model-i2_s.gguf",
                                    "m-imatrix.gguf",     "m.mtp.gguf",       "mmproj/m-Q4_K_M.gguf",
                                    "mmproj-Q4_K_M.gguf", "mtp-m-Q4_K_M.gguf"};
  files.insert(files.end(), best_first.rbegin(), best_first.rend());
  CHECK(rank_ggufs(files) == best_first);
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
  for (const char* name : {"m-bf16_q8_0.gguf", "m-Q4_K_M-fp16.gguf", "m-imatrix-4bit.gguf"})
    CHECK(choose_gguf({"m-Q2_K.gguf", name}, "") == Files{name});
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
