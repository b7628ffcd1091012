#include "app/commands/batch/output/answers.h"

#include "app/terminal/interrupt.h"
#include "core/os/atomic_file.h"
#include "core/strings.h"

namespace tarn::batch {

Answers::Answers(std::string path) : path_(std::move(path)), file_(path_, std::ios::binary) {
  std::string text;
  for (Index number = 1; std::getline(file_, text); ++number) {
    if (at_place(path_, [&] { return trim(text).empty() || add(text, number); })) {
      whole_bytes_ += std::ssize(text) + 1;
      continue;
    }
    // A crash may leave zeros in place of what was never synced.
    constexpr std::string_view kStart = R"({"id":"batch_req_tarn)";
    const std::string written = text.substr(0, text.find_last_not_of('\0') + 1);
    if (file_.eof() && (stamp_ || written.starts_with(kStart) || kStart.starts_with(written))) break;
    throw Error(At(path_), fmt::format("line {} is not an answer that tarn batch wrote", number),
                fmt::format("give another file{}", stamp_ ? ", or delete that line" : ""));
  }
  if (!file_.eof()) throw Error(At(path_), fmt::format("cannot read: {}", describe_errno(errno)), "check the path");
  std::ranges::stable_sort(lines_, {}, &Line::key);
  const auto have_one_key = [](const Line& a, const Line& b) { return a.key == b.key; };
  lines_.erase(std::unique(lines_.begin(), lines_.end(), have_one_key), lines_.end());
}

bool Answers::add(const std::string& text, Index number) {
  // An answer may be far larger than the limits on input allow, so the rest of it is passed over.
  const auto is_needed = [](int depth, Json::parse_event_t event, const Json& parsed) {
    return depth <= 1 && (event != Json::parse_event_t::key || parsed == "id" || parsed == "error");
  };
  const Json line = Json::parse(text, is_needed, false);
  const Json& id = member(line, "id");
  const auto found = id.is_string() ? Stamp::read(id.get<std::string>()) : std::nullopt;
  if (!found) return false;
  if (!stamp_) stamp_ = found->first;
  if (const std::string difference = stamp_->difference_from(found->first); !difference.empty())
    throw Error(fmt::format("line {} was made with {}, unlike those before it", number, difference), "delete it");
  lines_.push_back({found->second, whole_bytes_, static_cast<std::int32_t>(number), !member(line, "error").is_null()});
  return true;
}

const Answers::Line* Answers::claim(const Entry& entry) {
  const auto found = std::ranges::lower_bound(lines_, entry.key, {}, &Line::key);
  if (found == lines_.end() || found->key != entry.key) return nullptr;
  found->is_claimed = true;
  return &*found;
}

std::optional<Index> Answers::first_stray() const {
  std::optional<Index> first;
  for (const Line& line : lines_) {
    if (!line.is_claimed && (!first || line.number < *first)) first = line.number;
  }
  return first;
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

void write_in_order(const Source& source, std::span<Answers> outputs, const std::string& path) {
  std::optional<AtomicFile> file;
  if (path != "-") file.emplace(path);
  Input input(source);
  while (const std::optional<Entry> entry = input.next()) {
    check_interrupt();
    const auto [output, line] = claim_in(outputs, *entry);
    if (line == nullptr) throw Error(At(source.path), "it changed while being read", "run this again");
    const std::string text = output->text_of(*line);
    file ? file->write(text) : write_output(text);
  }
  if (file) file->commit();
}

}  // namespace tarn::batch
