#include <doctest/doctest.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <regex>

#include "core/error.h"
#include "core/ordered_json.h"
#include "core/utf8.h"
#include "models/grammar/matcher.h"
#include "models/grammar/schema/json_schema.h"

namespace tarn::test {
namespace {

using grammar::Automaton;
using Schema = OrderedJson;

Automaton automaton_of(const Schema& schema) {
  grammar::Grammar rules;
  const grammar::Rule root = grammar::json_schema(rules, schema);
  return {std::move(rules), root};
}

Automaton::State after(Automaton& automaton, std::string_view text, Automaton::State state = Automaton::kStart) {
  for (const char byte : text) state = automaton.next(state, byte);
  return state;
}

bool takes(Automaton& automaton, std::string_view text) { return automaton.matches(after(automaton, text)); }

}  // namespace

TEST_CASE("numbers are taken exactly within their bounds") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const bool is_integer = trial % 2 == 0;
    const bool is_open = trial % 3 == 0;
    const int step = is_integer && trial % 5 == 0 ? 7 : 1;
    const double low = (static_cast<int>(random() % 4000) - 3000) / (trial % 4 < 2 ? 10.0 : 100.0);
    const double high = std::round(low + 9 + random() % 300);
    Schema schema = {{"type", is_integer ? "integer" : "number"}};
    schema[is_open ? "exclusiveMinimum" : "minimum"] = low;
    schema[is_open ? "exclusiveMaximum" : "maximum"] = static_cast<int>(high);
    if (step > 1) schema["multipleOf"] = step;
    Automaton automaton = automaton_of(schema);
    for (int hundredths = -31000; hundredths < 42000; hundredths += std::abs(hundredths - 100 * low) < 30 ? 1 : 25) {
      const double value = hundredths / 100.0;
      const bool is_within = is_open ? value > low && value < high : value >= low && value <= high;
      const bool expected = is_within && (!is_integer || hundredths % (100 * step) == 0);
      if (takes(automaton, fmt::format("{}", value)) != expected) FAIL(schema.dump(), " ", value);
    }
  }
  Automaton below = automaton_of({{"exclusiveMaximum", 100}});
  CHECK(takes(below, "99.9999999999999"));
  for (const char* text : {"99.999999999999999", "01", "1.", "-", "1e1"}) CHECK(!takes(below, text));
}

TEST_CASE("nearly all prices that a division of doubles takes can be written, and no others") {
  Automaton prices = automaton_of({{"type", "number"}, {"multipleOf", 0.01}});
  std::mt19937 random(5);
  int valid = 0;
  int taken = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const Index cents = trial < 10000 ? trial : random() >> random() % 20;
    const std::string text = fmt::format("{}.{:02}", cents / 100, cents % 100);
    const double quotient = std::stod(text) / 0.01;
    const bool is_valid = quotient == std::trunc(quotient);
    const bool is_taken = takes(prices, text);
    if (is_taken != is_valid && (is_taken || trial < 10000)) FAIL(text);
    valid += is_valid ? 1 : 0;
    taken += is_taken ? 1 : 0;
  }
  CHECK(taken > 0.99 * valid);
}

TEST_CASE("a pattern takes what std::regex finds a match in") {
  std::mt19937 random(2);
  const auto check = [&](const char* pattern, size_t shortest = 0, size_t longest = grammar::kUnbounded) {
    Automaton automaton = automaton_of({{"pattern", pattern}, {"minLength", shortest}, {"maxLength", longest}});
    const std::regex oracle(pattern);
    for (int trial = 0; trial < 2000; ++trial) {
      std::string text(random() % 6, ' ');
      for (char& c : text) c = "aabbc12-\"\\ \n"[random() % 12];
      const bool expected = std::regex_search(text, oracle) && text.size() >= shortest && text.size() <= longest;
      if (takes(automaton, Schema(text).dump()) != expected) FAIL(pattern, " ", text);
    }
  };
  for (const char* pattern : {"^a*b?$", "ab", R"(^(a|bc)+\d{1,2}$)", "^a|c$", R"(^(?:\w-?)*?$)", R"(^.\s\S)"})
    check(pattern);
  check(R"(^[^a-b"]{2}\\?$)", 3);
  check("^a|^(..)+$", 2, 3);
  for (const char* pattern :
       {R"(^(?=.*\d)(?!.*ab)\w+$)", "(^a|b)(c|1$)", "^(a?b?){2,3}$", R"(\ba\b)", "^((?!bc)[a-c])*$"})
    check(pattern);
  check("^a+b*c+", 3, 4);
}

TEST_CASE("a string is well-formed, and its length counts characters") {
  Automaton two = automaton_of({{"minLength", 2}, {"maxLength", 2}});
  for (const char* text : {"\"é😀\"", R"("\ud83d\uDE00\n")", R"("\u00e9\/")"}) CHECK(takes(two, text));
  for (const char* text : {"\"é\"", R"("\ud83d\ude00")", R"("\ud83da")", R"("\xa")", "\"a\n\""})
    CHECK(!takes(two, text));
  Automaton any = automaton_of({{"type", "string"}});
  std::mt19937 random(3);
  for (int trial = 0; trial < 20000; ++trial) {
    std::string bytes(1 + random() % 4, ' ');
    for (char& byte : bytes)
      byte = static_cast<char>(&byte == bytes.data() ? 0xC0 + random() % 64 : 0x78 + random() % 80);
    REQUIRE(takes(any, '"' + bytes + '"') == (valid_utf8_prefix(bytes) == bytes.size()));
  }
}

TEST_CASE("arrays and objects take each count and choice that they should") {
  const auto check = [](const char* schema, const std::vector<std::string>& good, const std::vector<std::string>& bad) {
    Automaton automaton = automaton_of(Schema::parse(schema));
    for (const std::string& text : good) CHECK_MESSAGE(takes(automaton, text), schema, " ", text);
    for (const std::string& text : bad) CHECK_MESSAGE(!takes(automaton, text), schema, " ", text);
  };
  check(R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": 3}, "minItems": 1, "maxItems": 4})",
        {"[1]", "[1,2]", "[1, 2, 3]", "[\n  1,\n  2,3,3\n]"}, {"[]", "[2]", "[1,3]", "[1,2,3,3,3]", "[1,]", "[   1]"});
  check(R"({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["b"]})",
        {R"({"b":1})", R"({"a": [], "b": {"x": null}})", R"({"b":"","c":-1e5})"},
        {"{}", R"({,"b":1})", R"({"a":1,"c":1})"});
  check(R"({"anyOf": [{"$ref": "#"}, {"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]})",
        {"null", "[[],[null]]"}, {"[1]", "[[]"});
}

TEST_CASE("a set takes its items in any order, but none twice however it is spelled") {
  std::vector<std::string> spellings = {R"(a","a)", R"(","b"])", "[0,0"};
  for (char byte = ' '; byte <= '~'; ++byte) spellings.emplace_back(1, byte);
  const auto trie = std::make_shared<grammar::TokenTrie>(spellings, std::vector<Token>());
  // What remains of the text at the first token that is forbidden.
  const auto refused = [&](const Schema& items, std::string_view text) {
    grammar::Grammar rules;
    const grammar::Rule root = grammar::json_schema(rules, {{"items", items}, {"uniqueItems", true}});
    grammar::GrammarMatcher matcher(std::make_shared<grammar::CompiledGrammar>(trie, std::move(rules), root));
    for (std::optional<Token> token; (token = trie->longest_token(text)) && matcher.allows(*token);) {
      matcher.accept(*token);
      text.remove_prefix(spellings[*token].size());
    }
    return std::string(text);
  };
  const Schema word = {{"type", "string"}, {"maxLength", 7}};
  CHECK(refused(word, R"(["bug", "billing", "account", "bugs", "bu"])").empty());
  CHECK(refused(word, R"(["bug", "bug"])") == R"("])");
  CHECK(refused(word, R"(["billing", "\u0062illing"])") == R"(g"])");
  CHECK(refused(word, R"(["b", "c","b"])") == R"(","b"])");
  CHECK(refused({{"maxLength", 1}}, R"(["a","a"])") == R"(a","a"])");
  CHECK(refused({{"enum", {"ab", "cd"}}}, R"(["cd", "cd"])") == R"(cd"])");
  CHECK(refused({{"enum", {"ab", "cd"}}}, R"(["cd", "ab", "ab"])") == R"(, "ab"])");
  CHECK(refused(true, "[0,0]") == "]");
  CHECK(refused(true, "[10, true, 1, 1.0e1]") == "]");
  CHECK(refused(true, R"([{"x": 1, "y": [2]}, {"y":[ 2 ],"x":1}])") == "}]");
}

TEST_CASE("no alternative of a wide choice is lost") {
  Schema branches;
  Schema values;
  for (int i = 0; i < 1500; ++i) {
    branches.push_back({{"properties", {{"a", {{"type", "string"}}}, {"k", {{"const", i}}}}}});
    values.push_back(i);
  }
  Automaton records = automaton_of({{"anyOf", branches}});
  CHECK(takes(records, R"({ "a": "é", "k": 1499})"));
  Automaton set = automaton_of({{"items", {{"enum", values}}}, {"uniqueItems", true}});
  CHECK(takes(set, "[0, 1499]"));
  for (const Index step : {997, 1000}) {
    Automaton multiples = automaton_of({{"multipleOf", step}});
    CHECK(takes(multiples, std::to_string(step * 123'456'789'012)));
  }
}

TEST_CASE("ambiguous recursion stays cheap") {
  Automaton automaton = automaton_of(Schema::parse(R"({"anyOf": [{"items": {"$ref": "#"}, "maxItems": 2},
                                                                 {"items": {"$ref": "#"}, "maxItems": 3}]})"));
  CHECK(takes(automaton, std::string(100, '[') + std::string(100, ']')));
}

TEST_CASE("the trie allows just the tokens that can be taken one by one") {
  std::mt19937 random(4);
  std::vector<std::string> spellings(999);
  for (std::string& text : spellings) {
    for (auto size = random() % 5; size > 0; --size)
      text += std::array{"[", "]", "\"", ",", "a", "\\", "é", "中", "\xE4", "\xB8", "😀"}[random() % 11];
  }
  const grammar::TokenTrie trie(spellings, {});
  Automaton automaton = automaton_of({{"items", {{"maxLength", 3}}}});
  for (const char* start : {"", "[", "[\"", "[\"a", "[\"\xE4", "[\"a\\", "[\"aaa", "[\"\"", "[]"}) {
    const Automaton::State state = after(automaton, start);
    grammar::TokenTrie::Mask mask = trie.allowed(automaton, state);
    CHECK(mask.empty() == (start == std::string("[]")));
    mask.resize(125);
    for (size_t token = 0; token < spellings.size(); ++token) {
      const bool expected = !spellings[token].empty() && after(automaton, spellings[token], state) != Automaton::kDead;
      REQUIRE(((mask[token / 8] >> token % 8 & 1) != 0) == expected);
    }
  }
}

TEST_CASE("a pattern with exponentially many states gets the right masks in bounded memory") {
  // Each text of ten letters a and b, then each with a closing quote, and the punctuation.
  constexpr Token kWords = 1024;
  constexpr Token kOpen = 2 * kWords;
  constexpr Token kNextItem = kOpen + 1;
  std::vector<std::string> spellings;
  spellings.reserve(kNextItem + 1);
  for (Token token = 0; token < 2 * kWords; ++token)
    spellings.push_back(std::bitset<10>(token).to_string('a', 'b') + (token < kWords ? "" : "\""));
  spellings.insert(spellings.end(), {"[\"", ",\""});
  grammar::Grammar rules;
  const grammar::Rule root =
      grammar::json_schema(rules, {{"items", {{"pattern", "^[ab]*a[ab]{30}$"}}}, {"uniqueItems", true}});
  const auto compiled = std::make_shared<grammar::CompiledGrammar>(
      std::make_shared<grammar::TokenTrie>(spellings, std::vector<Token>()), std::move(rules), root);
  grammar::GrammarMatcher matcher(compiled);
  matcher.accept(kOpen);

  // Two items of the same words, so that the second must not end as the first did.
  std::string first_item;
  for (int item = 0; item < 2; ++item) {
    std::mt19937 random(6);
    std::string text;
    for (int step = 0; step < 24; ++step) {
      const auto word = static_cast<Token>(step < 20 ? random() % kWords : 0);
      matcher.accept(word);
      text += spellings[word];
      std::vector<Token> expected;
      for (Token token = 0; token < 2 * kWords; ++token) {
        const std::string longer = text + spellings[token % kWords];
        const bool may_end = longer.size() > 30 && longer[longer.size() - 31] == 'a' && longer != first_item;
        if (token < kWords || may_end) expected.push_back(token);
      }
      REQUIRE(matcher.allowed_tokens() == expected);
    }
    first_item = text + spellings[0];
    matcher.accept(kWords + item);
    matcher.accept(kNextItem);
  }
  CHECK(compiled->is_large());
  CHECK(compiled->bytes() < 40 * kMiB);  // each step reaches about 2,000 new states, of a kilobyte each
}

}  // namespace tarn::test
