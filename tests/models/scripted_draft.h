#pragma once

#include <vector>

#include "models/runtime/speculative/proposer.h"

namespace tarn::test {

// Takes the same token `length` times, whatever a proposer predicts, and records the logits.
class ScriptedDraft final : public Draft {
 public:
  ScriptedDraft(RequestId id, std::span<const Token> tokens, Token next, Index length)
      : id_(id), tokens_(tokens.begin(), tokens.end()), next_(next), wanted_(length) {}

  RequestId id() const override { return id_; }
  std::span<const Token> tokens() const override { return tokens_; }
  bool wants_more() const override { return wanted_ > 0; }

  void add(Token /*token*/, double /*confidence*/) override {
    tokens_.push_back(next_);
    --wanted_;
  }
  void add_sampled(std::span<const float> values) override {
    logits.insert(logits.end(), values.begin(), values.end());
    add(next_, 1);
  }

  std::vector<float> logits;  // of each token in turn

 private:
  RequestId id_;
  std::vector<Token> tokens_;
  Token next_;
  Index wanted_;
};

}  // namespace tarn::test
