#include "models/text/chat/reasoning_parser.h"

#include <doctest/doctest.h>

namespace tarn::test {
namespace {

using Part = ReasoningParser::Part;

struct Case {
  Part first;
  std::vector<std::string> stops;
  std::string bytes;
  std::string reasoning;
  std::string answer;
  bool stopped = false;
  const ReasoningTags* tags = &kThinkTags;
};

}  // namespace

TEST_CASE("reasoning, stop strings and characters do not depend on where tokens end") {
  const std::string thought = "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>";
  const std::vector<Case> cases = {
      {Part::kUnknown, {}, " plain <think>x</think>", "", " plain <think>x</think>"},
      {Part::kUnknown, {}, "\n<think>\na </thin b\n</think>\n\n  c\n", "a </thin b", "c\n"},
      {Part::kUnknown, {}, "<think>\n\n</think>\n\nc", "", "c"},
      {Part::kUnknown, {}, "<thin", "", "<thin"},
      {Part::kUnknown, {}, "<think>cut </th", "cut </th", ""},
      {Part::kReasoning, {"b"}, "abc</think>abc", "abc", "a", true},
      {Part::kAnswer, {}, "<think>a</think>", "", "<think>a</think>"},
      {Part::kAnswer, {"aab", "zz"}, "zaaaab zz", "", "zaa", true},
      {Part::kAnswer, {"END"}, "almost EN", "", "almost EN"},
      {Part::kAnswer, {"\u20acx"}, "\u20ac\u20acx", "", "\u20ac", true},
      {Part::kAnswer, {}, "\xFF\u00e9\xE2\x82", "", "\uFFFD\u00e9\uFFFD"},
      {Part::kUnknown, {}, "<|channel>thought\na<channel|>b", "a", "b", false, &kGemmaTags},
      {Part::kUnknown, {}, thought + "final<|message|>b <|c", "a", "b <|c", false, &kHarmonyTags},
      {Part::kUnknown, {}, thought + "fin", "a", "", false, &kHarmonyTags},
      {Part::kUnknown,
       {"d"},
       thought + "commentary<|message|>b<|end|><|channel|>final json<|message|>cd",
       "a",
       "b\n\nc",
       true,
       &kHarmonyTags},
      {Part::kUnknown, {}, "<b>", "", "<b>", false, &kHarmonyTags},
  };
  for (const Case& one : cases) {
    CAPTURE(one.bytes);
    for (size_t step = 1; step <= one.bytes.size(); ++step) {
      ReasoningParser stream(one.first, one.stops, *one.tags);
      ReasoningParser::Text all;
      for (size_t at = 0; at < one.bytes.size() + step; at += step) {
        const auto text = at < one.bytes.size() ? stream.push(one.bytes.substr(at, step)) : stream.finish();
        REQUIRE(valid_utf8_prefix(text.answer) == text.answer.size());
        all.reasoning += text.reasoning;
        all.answer += text.answer;
      }
      CHECK(all.reasoning == one.reasoning);
      CHECK(all.answer == one.answer);
      CHECK(stream.stopped() == one.stopped);
    }
  }
}

TEST_CASE("only what may become a stop string is held back") {
  ReasoningParser stream(Part::kUnknown, {"END"});
  CHECK(stream.push("The EN").answer == "The ");
  CHECK(stream.push("T").answer == "ENT");
}

}  // namespace tarn::test
