#include <doctest/doctest.h>

#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

// Drives a KV cache and a decoder by hand.
class CacheRig {
 public:
  struct Text {
    std::vector<Token> tokens;
    BlockTable table;
  };

  CacheRig(Layers layers, bool prefix_cache, Index max_blocks = 100)
      : tiny_(layers), cache_(layout_, {max_blocks, 100, 100, prefix_cache}, memory_) {}

  KvCache& cache() { return cache_; }

  // Starts from the prefix cache, and computes the rest.
  void start(Text& text, const std::vector<Token>& tokens) {
    text.tokens = tokens;
    cache_.reuse(text.table, tokens, kAllAdapters);
    compute(cache_, text);
  }

  Index truncate(Text& text, Index tokens) {
    text.tokens.resize(tokens);
    const Index kept = cache_.truncate(text.table, tokens);
    CHECK(kept == text.table.tokens());
    CHECK(kept <= tokens);
    return kept;
  }

  // Adds random tokens, and checks their logits against those of a fresh run in a cache of its own.
  void extend(Text& text, Index count) {
    for (Index i = 0; i < count; ++i) text.tokens.push_back(static_cast<Token>(random_() % kVocabulary));
    KvCache empty(layout_, {100, 100, 100, false}, memory_);
    Text fresh = {text.tokens, {}};
    CHECK(same_bits(compute(cache_, text), compute(empty, fresh)));
  }

 private:
  // Returns the logits after the last token.
  std::vector<float> compute(KvCache& cache, Text& text) {
    BlockTable& table = text.table;
    std::vector<float> logits;
    while (table.tokens() < std::ssize(text.tokens)) {
      const Index first = table.tokens();
      const Index rows = std::min(std::ssize(text.tokens) - first, cache.max_step_tokens(table));
      cache.grow(table, first + rows);
      const Batch::Run run = {
          0, rows, first, table.blocks().data(), table.sliding_parts().data(), table.state(), table.next_state()};
      Batch batch = {layout_, {}, {}, {run}, {rows - 1}};
      for (Index position = first; position < first + rows; ++position) {
        batch.tokens.push_back(text.tokens[position]);
        batch.positions.push_back(position);
      }
      logits = copy_of(model_.decoder().logits(model_.decoder().forward(batch, [](Index /*layer*/) {})));
      cache.commit(table, std::span(text.tokens).first(first + rows));
      cache.advance_state(table);
    }
    return logits;
  }

  ModelWith tiny_;
  UnreliableMemory system_;
  Memory memory_{system_.under("malloc")};
  ModelRunner model_{tiny_.checkpoint, tiny_.options, memory_};
  KvLayout layout_ = EngineOptions().kv_layout(tiny_.checkpoint.config);
  KvCache cache_;
  std::mt19937 random_{7};
};

void for_each_kind_of_cache(FunctionRef<void(Layers layers, bool prefix_cache)> test) {
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    for (const bool prefix_cache : {false, true}) {
      INFO("layers of kind ", static_cast<int>(layers), ", prefix cache ", prefix_cache);
      test(layers, prefix_cache);
    }
  }
}

}  // namespace

TEST_CASE("a truncated sequence goes on with other tokens as a fresh one would") {
  for_each_kind_of_cache([](Layers layers, bool prefix_cache) {
    CacheRig rig(layers, prefix_cache);
    CacheRig::Text text;
    rig.start(text, request_of(200, 0).prompt);
    for (const Index tokens : {200, 197, 192, 150, 128, 70, 3, 0}) {
      CAPTURE(tokens);
      const Index kept = rig.truncate(text, tokens);
      if (layers == Layers::kFullAttention) CHECK(kept == tokens);
      rig.extend(text, 9);
    }
    rig.cache().release(text.table);
    CHECK(rig.cache().available_blocks() == 100);
  });
}

TEST_CASE("truncating undoes the last step exactly, also across the end of a block") {
  for_each_kind_of_cache([](Layers layers, bool prefix_cache) {
    CacheRig rig(layers, prefix_cache);
    CacheRig::Text text;
    rig.start(text, request_of(180, 0).prompt);
    for (const Index tokens : {180, 188, 196}) {
      rig.extend(text, 6);
      CHECK(rig.truncate(text, tokens) == tokens);
      rig.extend(text, 8);
    }
  });
}

TEST_CASE("truncating changes nothing for a sequence that shares the blocks, or for one that finds them later") {
  for_each_kind_of_cache([](Layers layers, bool prefix_cache) {
    CacheRig rig(layers, prefix_cache);
    const std::vector<Token> prompt = request_of(140, 0).prompt;
    CacheRig::Text truncated;
    CacheRig::Text other;
    rig.start(truncated, prompt);
    rig.start(other, prompt);
    CHECK((truncated.table.blocks()[1] == other.table.blocks()[1]) == prefix_cache);
    rig.truncate(truncated, 120);
    rig.extend(truncated, 5);
    rig.extend(other, 1);
    rig.cache().release(other.table);

    // Within a block that is not full. What is cut off must no longer be found.
    const std::vector<Token> before = truncated.tokens;
    const Index kept = rig.truncate(truncated, 122);
    CHECK(rig.cache().find(before, kAllAdapters).tokens <= std::max<Index>(kept, 120));
    rig.extend(truncated, 2);

    for (const std::vector<Token>& tokens : {prompt, before, truncated.tokens}) {
      if (prefix_cache && tokens == prompt) CHECK(rig.cache().find(tokens, kAllAdapters).tokens >= 128);
      rig.start(other, tokens);
      rig.extend(other, 1);
      rig.cache().release(other.table);
    }
  });
}

TEST_CASE("truncating goes back to a window or a state that is still there") {
  for (const bool prefix_cache : {false, true}) {
    for (const Layers layers : {Layers::kSlidingWindow, Layers::kRecurrent}) {
      CacheRig rig(layers, prefix_cache);
      CacheRig::Text text;
      rig.start(text, request_of(128, 0).prompt);
      for (int step = 0; step < 3; ++step) rig.extend(text, 90);
      CHECK(rig.truncate(text, 140) == (prefix_cache ? 128 : 0));  // the prefix cache keeps the end of the prompt
      rig.extend(text, 3);
    }
  }
}

TEST_CASE("in a full cache, truncating reuses the sequence's own block, or stops before a shared one") {
  CacheRig rig(Layers::kFullAttention, true, 2);
  CacheRig::Text first;
  CacheRig::Text second;
  rig.start(first, request_of(128, 0).prompt);
  rig.start(second, first.tokens);
  CHECK(rig.truncate(second, 100) == 64);
  CHECK(rig.truncate(first, 100) == 100);
  rig.extend(first, 5);
  CHECK(rig.cache().bytes() == 2 * rig.cache().block_bytes());
}

}  // namespace tarn::test
