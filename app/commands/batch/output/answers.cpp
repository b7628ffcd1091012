#include "app/commands/batch/output/answers.h"

#include "app/commands/batch/output/outcome.h"
#include "app/terminal/interrupt.h"
#include "app/terminal/streams.h"
#include "core/os/atomic_file.h"
#include "core/strings.h"

namespace tarn::batch {

std::string table_line(std::optional<std::uint64_t> checksum) {
  return fmt::format("{{\"table_checksum\":{}}}\n", checksum ? std::to_string(*checksum) : "null");
}

Answers::Answers(std::string path) : path_(std::move(path)), file_(path_, std::ios::binary) {
  std::string text;
  for (Index number = 1; std::getline(file_, text); ++number) {
    if (at_place(path_, [&] { return trim(text).empty() || add(text, number); })) {
      whole_bytes_ += std::ssize(text) + 1;
      continue;
    }
    // A crash may leave zeros in place of what was never synced.
    const std::string written = text.substr(0, text.find_last_not_of('\0') + 1);
    if (file_.eof() && (stamp_ || written.starts_with(kLineStart) || kLineStart.starts_with(written))) break;
    throw Error(At(path_), fmt::format("line {} is not an answer that tarn batch wrote", number),
                fmt::format("give another file{}", stamp_ ? ", or delete that line" : ""));
  }
  if (!file_.eof()) throw Error(At(path_), fmt::format("cannot read: {}", describe_errno(errno)), "check the path");
  std::ranges::sort(lines_, {}, [](const Line& line) { return std::pair(line.key, -line.number); });
  const auto have_one_key = [](const Line& a, const Line& b) { return a.key == b.key; };
  const auto superseded = std::unique(lines_.begin(), lines_.end(), have_one_key);
  has_superseded_lines_ = superseded != lines_.end();
  lines_.erase(superseded, lines_.end());
}

bool Answers::add(const std::string& text, Index number) {
  const Json line = parse_output_line(text);
  if (const auto checksum = line.find("table_checksum"); checksum != line.end()) {
    ends_with_table_ = checksum->is_number_unsigned();
    if (ends_with_table_) table_checksums_.push_back(*checksum);
    return true;
  }
  const Json& id = member(line, "id");
  const auto found = id.is_string() ? Stamp::read(id.get<std::string>()) : std::nullopt;
  if (!found) return false;
  if (!stamp_) stamp_ = found->first;
  if (const std::string difference = stamp_->difference_from(found->first); !difference.empty())
    throw Error(fmt::format("line {} was made with {}, unlike those before it", number, difference), "delete it");
  stamp_->absorb(found->first);
  if (!table_plan_ && line.contains("table")) table_plan_ = TablePlan::from_json(line["table"]);
  ends_with_table_ = false;
  const Outcome outcome(line);
  lines_.push_back({found->second, whole_bytes_, static_cast<std::int32_t>(number), outcome.error.has_value(),
                    outcome.is_truncated});
  return true;
}

void Answers::forget(FunctionRef<bool(const Line&)> is_unwanted) {
  if (std::erase_if(lines_, is_unwanted) > 0) has_superseded_lines_ = true;
}

const Answers::Line* Answers::claim(const Entry& entry) {
  const auto found = std::ranges::lower_bound(lines_, entry.key, {}, &Line::key);
  if (found == lines_.end() || found->key != entry.key) return nullptr;
  found->is_claimed = true;
  return &*found;
}

const Answers::Line* Answers::first_stray() const {
  const Line* first = nullptr;
  for (const Line& line : lines_) {
    if (!line.is_claimed && (first == nullptr || line.number < first->number)) first = &line;
  }
  return first;
}

std::string Answers::custom_id_of(const Line& line) {
  return text_member(parse_output_line(text_of(line)), "custom_id");
}

std::string Answers::text_of(const Line& line) {
  std::string text;
  file_.clear();
  if (!std::getline(file_.seekg(line.offset), text))
    throw Error(At(path_), "it changed while being read", "run this again");
  return text + "\n";
}

Found claim_in(std::span<Answers> outputs, const Entry& entry) {
  Found best;
  for (Answers& output : outputs) {
    const Answers::Line* line = output.claim(entry);
    if (line != nullptr && (best.line == nullptr || best.line->has_failed)) best = {&output, line};
  }
  return best;
}

void for_each_answer(const Source& source, std::span<Answers> outputs,
                     FunctionRef<void(const Entry&, const std::string& line)> visit) {
  for (Input input(source); const std::optional<Entry> entry = input.next();) {
    check_interrupt();
    const auto [output, line] = claim_in(outputs, *entry);
    if (line != nullptr) {
      visit(*entry, output->text_of(*line));
    } else if (!entry->is_past_limit) {
      throw Error(At(outputs.front().path()), fmt::format("the answer to {} has gone from it", entry->place),
                  "run this again");
    }
  }
}

void write_in_order(const Source& source, std::span<Answers> outputs, const std::string& path) {
  std::optional<AtomicFile> file;
  if (path != "-") file.emplace(path);
  for_each_answer(source, outputs, [&](const Entry& /*entry*/, const std::string& line) {
    file ? file->write(line) : write_output(line);
  });
  if (file) file->commit();
}

}  // namespace tarn::batch
