#include <map>

#include "alloc/trace/reader.h"
#include "app/cli/common_flags.h"
#include "app/commands/batch/lines.h"
#include "app/commands/batch/output/answers.h"
#include "app/commands/chat/conversation.h"
#include "tests/fuzz/targets.h"

namespace tarn::fuzz {

// An input, and an output to resume.
void batch(std::string_view input) {
  using namespace tarn::batch;
  static const Model model = cli::open_model({sound_model()});
  Settings settings;
  settings.seed = 0;
  settings.date = today();
  const Planner planner(model, {settings, "", {}}, /*is_raw=*/false, /*context=*/1000);

  const std::vector<std::string_view> parts = parts_of(input, 2);
  Answers earlier(write("out.jsonl", parts[1]));
  SourceOptions options = {write("in.jsonl", parts[0]), input.ends_with('t')};
  if (input.ends_with('c')) options = {.path = write("in.csv", parts[0]), .prompt_template = "{a} {b,c}"};
  const Source source(options, /*is_read_again=*/true);
  for (Input lines(source); const std::optional<Entry> entry = lines.next();) {
    if (const Answers::Line* done = earlier.claim(*entry)) earlier.text_of(*done);
    try {
      planner.plan(*entry);
    } catch (const Error& failure) {
      require(OrderedJson::accept(failure_line({{"2025-01-01"}}, *entry, failure)), "a failure's line is JSON");
    }
  }
}

void chat(std::string_view input) {
  tarn::chat::Conversation conversation = tarn::chat::Conversation::read(write("chat.json", input));
  const std::string saved = conversation.to_text("model");
  try {
    const auto again = tarn::chat::Conversation::read(write("again.json", saved));
    require(again.messages() == conversation.messages(), "a saved chat opens with its messages");
  } catch (const Error&) {
    require(false, "a saved chat opens");
  }
  conversation.visible_part(conversation.dropped_turns);
  conversation.set_system_prompt(conversation.system_prompt(""));
  if (conversation.turns() > 0) conversation.remove_last_turn();
}

void trace(std::string_view input) {
  TraceReader reader(write("trace.csv", input));
  std::map<Index, Index> live;  // blocks, by slot
  for (const auto next : {&TraceReader::next, &TraceReader::next_leftover}) {
    while (const std::optional<TraceStep> step = (reader.*next)()) {
      if (step->kind == MemoryEvent::Kind::kAllocate) {
        require(live.emplace(step->slot, step->block).second, "live blocks have different slots");
      } else if (step->kind == MemoryEvent::Kind::kRelease) {
        const auto entry = live.extract(step->slot);
        require(entry && entry.mapped() == step->block, "each block comes, then goes");
      }
    }
  }
  require(live.empty(), "every block is released");
}

}  // namespace tarn::fuzz
