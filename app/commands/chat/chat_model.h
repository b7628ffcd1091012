#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "app/commands/chat/conversation.h"
#include "core/hash/checksum.h"
#include "models/service/service.h"

namespace tarn::chat {

// Opens a model by its name, as the command's flags ask.
class ModelOpener {
 public:
  virtual Model open_for_chat(const std::string& name) = 0;
  virtual LoadOptions load_options_for_chat(const Model& model) = 0;

 protected:
  ~ModelOpener() = default;
};

// A model that makes a conversation into prompts which fit its context. Its weights can be loaded and freed.
class ChatModel {
 public:
  // Throws if the model cannot chat. It loads no weights.
  ChatModel(ModelOpener& opener, const std::string& name, TokenizerOptions tokenizer_options);

  const Model& model() const { return model_; }
  const std::string& name() const { return model_.name(); }
  const InputProcessor& input_processor() const { return model_.input_processor(); }

  void load();
  void unload();
  bool is_loaded() const { return service_.has_value(); }

  // These two throw unless the weights are loaded.
  Service& service();
  const Checksum& cache_identity();

  // As the last load has left it.
  Index context() const { return context_; }

  // The prompt for the next answer, once the conversation has dropped its oldest turns to make room for one. That
  // answer may already have `begun_tokens`.
  Prompt fit(Conversation& conversation, Index begun_tokens) const;

  Prompt render(const Conversation& conversation, Index dropped_turns) const;
  Request request_for(const Conversation& conversation, Index dropped_turns) const;

  // Of all that the model sees.
  std::vector<Token> tokens_of(const Conversation& conversation) const;

  // Throws, without tokenizing it all, if the text is far longer than the context.
  Index count_tokens(const std::string& text) const;

 private:
  Model model_;
  LoadOptions load_options_;
  TokenizerOptions tokenizer_options_;
  std::tm date_ = today();  // a new one at midnight would change the prompt, and so miss the prefix cache
  mutable Tokenizer::Memo last_prompt_;
  std::optional<Service> service_;
  std::optional<Checksum> cache_identity_;
  Index context_ = 0;
};

}  // namespace tarn::chat
