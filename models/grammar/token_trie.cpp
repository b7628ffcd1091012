#include "models/grammar/token_trie.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::grammar {
namespace {

constexpr size_t kMaxTrieTokenBytes = 1024;
constexpr Index kMaxPlainCharacters = 24;

// The first bytes of plain characters, and how many more each has.
struct Lead {
  int first;
  int last;
  int tail;
};
constexpr auto kPlainLeads =
    std::to_array<Lead>({{' ', '!', 0}, {'#', '[', 0}, {']', '~', 0}, {0xC2, 0xDF, 1}, {0xE1, 0xEC, 2}});

// In characters, if it is plain.
std::optional<Index> plain_length(std::string_view bytes) {
  if (valid_utf8_prefix(bytes) < bytes.size()) return {};
  Index length = 0;
  for (; !bytes.empty() && length < kMaxPlainCharacters; ++length) {
    const auto byte = static_cast<unsigned char>(bytes[0]);
    const auto* lead =
        std::ranges::find_if(kPlainLeads, [&](Lead one) { return byte >= one.first && byte <= one.last; });
    if (lead == kPlainLeads.end()) return {};
    bytes.remove_prefix(1 + lead->tail);
  }
  return bytes.empty() ? std::optional(length) : std::nullopt;
}

// The state that every one of these bytes leads to, if there is one.
std::optional<Automaton::State> after_any(Automaton& automaton, Automaton::State state, int first, int last) {
  const Automaton::State common = automaton.next(state, first);
  for (int byte = first + 1; byte <= last; ++byte) {
    if (automaton.next(state, byte) != common) return {};
  }
  return common;
}

// How many plain characters may follow, if that does not depend on which they are.
std::optional<Index> plain_room(Automaton& automaton, Automaton::State state) {
  for (Index room = 0; room < kMaxPlainCharacters; ++room) {
    const Automaton::State common = automaton.next(state, kPlainLeads[0].first);
    for (const Lead lead : kPlainLeads) {
      std::optional<Automaton::State> after = after_any(automaton, state, lead.first, lead.last);
      for (int i = 0; after && i < lead.tail; ++i) after = after_any(automaton, *after, 0x80, 0xBF);
      if (after != common) return {};
    }
    if (common == Automaton::kDead) return room;
    state = common;
  }
  return kMaxPlainCharacters;
}

}  // namespace

TokenTrie::TokenTrie(std::vector<std::string> spellings, std::vector<Token> end_tokens)
    : spellings_(std::move(spellings)),
      end_tokens_(std::move(end_tokens)),
      plain_(kMaxPlainCharacters + 1, Mask(spellings_.size() / 8 + 1)) {
  for (const Token token : end_tokens_) spellings_[token].clear();
  std::vector<Token> tokens(spellings_.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::erase_if(tokens,
                [&](Token token) { return spelling(token).empty() || spelling(token).size() > kMaxTrieTokenBytes; });
  std::ranges::sort(tokens, {}, [&](Token token) -> std::string_view { return spelling(token); });
  all_ = nodes_of(tokens);

  std::vector<Token> others;
  for (const Token token : tokens) {
    const std::optional<Index> length = plain_length(spelling(token));
    if (spelling(token).find_first_of(",]}") != std::string::npos) closing_tokens_.push_back(token);
    if (!length) others.push_back(token);
    for (Index most = kMaxPlainCharacters; length && most >= *length; --most) plain_[most][token / 8] |= 1 << token % 8;
  }
  all_but_plain_ = nodes_of(others);
}

TokenTrie::Nodes TokenTrie::nodes_of(const std::vector<Token>& sorted_tokens) const {
  Nodes nodes;
  std::vector<size_t> path;  // the nodes of the previous token
  const auto close_down_to = [&](Index depth) {
    for (; std::ssize(path) > depth; path.pop_back()) nodes[path.back()].after_subtree = std::ssize(nodes);
  };
  std::string_view previous;
  for (const Token token : sorted_tokens) {
    const std::string& bytes = spelling(token);
    // A token that is spelled like another gets a last node of its own.
    close_down_to(std::min(common_prefix(previous, bytes), std::ssize(bytes) - 1));
    for (auto depth = static_cast<std::uint16_t>(path.size()); path.size() < bytes.size(); ++depth) {
      path.push_back(nodes.size());
      nodes.push_back({0, static_cast<Token>(spellings_.size()), depth, static_cast<unsigned char>(bytes[depth])});
    }
    nodes.back().token = token;
    previous = bytes;
  }
  close_down_to(0);
  return nodes;
}

std::optional<Token> TokenTrie::longest_token(std::string_view bytes) const {
  std::optional<Token> longest;
  for (size_t at = 0; at < all_.size();) {
    const Node node = all_[at];
    const bool matches = node.depth < bytes.size() && node.byte == static_cast<unsigned char>(bytes[node.depth]);
    // Of tokens that are spelled alike, the earlier one is SentencePiece's fallback for a byte.
    const bool is_token = matches && node.token < size();
    if (is_token && (!longest || spelling(node.token) != spelling(*longest) || node.token > *longest))
      longest = node.token;
    at = matches ? at + 1 : node.after_subtree;
  }
  return longest;
}

void TokenTrie::walk(FunctionRef<bool(size_t, char, Token)> visit) const {
  for (size_t at = 0; at < all_.size();) {
    const Node node = all_[at];
    at = visit(node.depth, static_cast<char>(node.byte), node.token) ? at + 1 : node.after_subtree;
  }
}

TokenTrie::Mask TokenTrie::allowed(Automaton& automaton, Automaton::State state) const {
  const std::optional<Index> room = plain_room(automaton, state);
  const Nodes& nodes = room ? all_but_plain_ : all_;
  Mask mask = plain_[room.value_or(0)];
  std::array<Automaton::State, kMaxTrieTokenBytes + 1> states = {state};  // before each byte of the path
  for (size_t at = 0; at < nodes.size();) {
    const Node node = nodes[at];
    states[node.depth + 1] = automaton.next(states[node.depth], node.byte);
    if (states[node.depth + 1] == Automaton::kDead) {
      at = node.after_subtree;
    } else {
      mask[node.token / 8] |= 1 << node.token % 8;
      ++at;
    }
  }
  mask.back() &= ~(1 << spellings_.size() % 8);
  return std::ranges::any_of(mask, std::identity{}) ? mask : Mask();
}

}  // namespace tarn::grammar
