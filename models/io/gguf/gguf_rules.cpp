#include "models/io/gguf/gguf_rules.h"

#include "core/strings.h"

namespace tarn::gguf_rules {
namespace {

constexpr const char* kArchitecture = "general.architecture";
constexpr const char* kTokens = "tokenizer.ggml.tokens";
constexpr const char* kTokenKinds = "tokenizer.ggml.token_type";

std::string_view architecture_of(const GgufFile& file) { return file.text(kArchitecture).value_or(""); }

bool matches(std::string_view name, std::string_view pattern) {
  if (pattern.starts_with('*')) return name.ends_with(pattern.substr(1));
  if (pattern.ends_with('*')) return name.starts_with(pattern.substr(0, pattern.size() - 1));
  return name == pattern;
}

}  // namespace

void apply(std::span<const Rule> rules, GgufFile& file) {
  for (const Rule& rule : rules) {
    if (!contains(rule.architectures, architecture_of(file)) || !rule.condition(file)) continue;
    for (const Edit& edit : rule.edits) edit(file);
  }
}

std::string full_key(const GgufFile& file, std::string_view key) {
  return fmt::format("{}{}", key.starts_with('.') ? architecture_of(file) : "", key);
}

const GgufFile::TensorInfo* find_tensor(const GgufFile& file, std::string_view pattern) {
  for (const GgufFile::TensorInfo& info : file.tensor_infos()) {
    if (matches(info.name, pattern)) return &info;
  }
  return nullptr;
}

bool always(const GgufFile& /*file*/) { return true; }

Condition any(std::vector<Condition> conditions) {
  return [conditions = std::move(conditions)](const GgufFile& file) {
    return std::ranges::any_of(conditions, [&](const Condition& condition) { return condition(file); });
  };
}

Condition all(std::vector<Condition> conditions) {
  return [conditions = std::move(conditions)](const GgufFile& file) {
    return std::ranges::all_of(conditions, [&](const Condition& condition) { return condition(file); });
  };
}

Condition unless(Condition condition) { return std::not_fn(std::move(condition)); }

Condition has_key(std::string_view key) {
  return [key](const GgufFile& file) { return file.has(full_key(file, key)); };
}

Condition text_is(std::string_view key, std::vector<std::string_view> choices) {
  return [key, choices = std::move(choices)](const GgufFile& file) {
    return contains(choices, file.text(full_key(file, key)).value_or(""));
  };
}

Condition number_is(std::string_view key, std::vector<double> choices) {
  return [key, choices = std::move(choices)](const GgufFile& file) {
    return contains(choices, file.real(full_key(file, key)));
  };
}

Condition has_tensor(std::string_view pattern) {
  return [pattern](const GgufFile& file) { return find_tensor(file, pattern) != nullptr; };
}

Condition has_token(std::string_view text, Index id) {
  return [text, id](const GgufFile& file) {
    const std::vector<std::string_view> tokens = file.texts(kTokens);
    return id < std::ssize(tokens) && tokens[id] == text;
  };
}

Edit refuse(std::string_view cause, std::string_view remedy, ErrorCode code) {
  return
      [=](GgufFile& file) { throw Error(At(file.mapping()->path()), std::string(cause), std::string(remedy), code); };
}

Edit rename_architecture(std::string_view name) {
  return [name](GgufFile& file) {
    const std::string prefix = full_key(file, ".");
    for (const std::string& key : file.keys()) {
      if (key.starts_with(prefix)) file.rename(key, fmt::format("{}.{}", name, key.substr(prefix.size())));
    }
    file.set(kArchitecture, std::string(name));
  };
}

Edit set_key(std::string_view key, GgufFile::NewValue value) {
  return [key, value = std::move(value)](GgufFile& file) { file.set(full_key(file, key), value); };
}

Edit default_key(std::string_view key, GgufFile::NewValue value) {
  return [key, value = std::move(value)](GgufFile& file) {
    if (!file.has(full_key(file, key))) file.set(full_key(file, key), value);
  };
}

Edit rename_key(std::string_view key, std::string_view new_key) {
  return [key, new_key](GgufFile& file) {
    if (!file.has(full_key(file, new_key))) file.rename(full_key(file, key), full_key(file, new_key));
  };
}

Edit drop_key(std::string_view key) {
  return [key](GgufFile& file) { file.erase(full_key(file, key)); };
}

Edit drop_zeros(std::vector<std::string_view> keys) {
  return [keys = std::move(keys)](GgufFile& file) {
    for (const std::string_view key : keys) {
      const std::string full = full_key(file, key);
      if (!file.has_list(full) && file.real(full) == 0) file.erase(full);
    }
  };
}

Edit set_key_to_size(std::string_view key, std::string_view pattern, size_t axis) {
  return [=](GgufFile& file) {
    const GgufFile::TensorInfo* info = find_tensor(file, pattern);
    if (info != nullptr && axis < info->sizes.size())
      file.set(full_key(file, key), static_cast<double>(info->sizes[axis]));
  };
}

Edit rename_tensors(std::string_view pattern, std::string_view new_pattern) {
  return [=](GgufFile& file) {
    const size_t star = pattern.starts_with('*') ? 1 : 0;
    for (GgufFile::TensorInfo& info : file.tensor_infos()) {
      if (matches(info.name, pattern))
        info.name = info.name.substr(0, info.name.size() + star - pattern.size()).append(new_pattern.substr(star));
    }
  };
}

Edit drop_tensors(std::vector<std::string_view> patterns) {
  return [patterns = std::move(patterns)](GgufFile& file) {
    for (const std::string_view pattern : patterns)
      std::erase_if(file.tensor_infos(), [&](const GgufFile::TensorInfo& info) { return matches(info.name, pattern); });
  };
}

Edit change_token_kind(std::string_view start, std::string_view end, Vocabulary::Kind kind, Vocabulary::Kind new_kind) {
  return [=](GgufFile& file) {
    const std::vector<std::string_view> tokens = file.texts(kTokens);
    std::vector<double> kinds = file.numbers(kTokenKinds);
    for (size_t id = 0; id < std::min(tokens.size(), kinds.size()); ++id) {
      if (kinds[id] == static_cast<int>(kind) && tokens[id].starts_with(start) && tokens[id].ends_with(end))
        kinds[id] = static_cast<int>(new_kind);
    }
    file.set(kTokenKinds, std::move(kinds));
  };
}

}  // namespace tarn::gguf_rules
