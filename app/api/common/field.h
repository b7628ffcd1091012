#pragma once

#include <span>

#include "app/api/common/exchange.h"

namespace tarn::api {

// A value in a request's body, with its path, as in "messages[2].content". Reading it as the wrong type throws an Error
// that names that path. One that is missing and one that is null are the same. The body must outlive it.
class Field {
 public:
  explicit Field(const OrderedJson& value, std::string path = "") : value_(&value), path_(std::move(path)) {}

  const OrderedJson& json() const { return *value_; }
  const std::string& path() const { return path_; }
  bool is_given() const { return !value_->is_null(); }

  // These two take a missing value for an empty one.
  Field operator[](std::string_view key) const;
  std::vector<Field> items() const;

  // These throw if it is missing.
  const std::string& text() const;
  const std::string& one_of(std::initializer_list<std::string_view> words) const;
  const OrderedJson& object() const;
  std::vector<Token> tokens() const;

  std::string text_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  std::optional<Index> count(Index lowest, Index highest) const;

  // Throws that it will not do, and that one should give what is `wanted`.
  [[noreturn]] void refuse(std::string_view wanted) const;
  [[noreturn]] void fail(std::string cause, std::string remedy, ErrorCode code = ErrorCode::kInvalidRequest) const;

 private:
  const OrderedJson* value_;
  std::string path_;
};

// A field of an API that tarn cannot honour, unless it asks for nothing: it is false, empty, or has a neutral value.
struct UnsupportedField {
  std::string_view name;
  std::string_view remedy = "remove it";
  std::string_view neutral = {};  // values in JSON, with spaces between them
};

// llama.cpp's and vLLM's names for reasoning_budget.
inline constexpr auto kBudgetFields =
    std::to_array<std::string_view>({"thinking_token_budget", "thinking_budget_tokens", "reasoning_budget_tokens"});

// Every API takes all of tarn's settings.
bool is_setting(std::string_view name);

// Throws for an unsupported field, and reports each that is neither one of `known`, nor a setting, nor harmless.
void check_fields(const Field& body, std::span<const std::string_view> known,
                  std::span<const UnsupportedField> unsupported, const CallContext& context);

}  // namespace tarn::api
