#include "app/commands/batch/lines.h"

#include "app/api/common/errors.h"
#include "app/api/common/json_writer.h"
#include "app/api/openai/choices.h"
#include "app/cli/error_message.h"

namespace tarn::batch {
namespace {

// In either format "id" comes first and "error" last: resuming relies on the one, and a grep for failures on the other.
std::string line_of(const LineFormat& format, const Entry& entry, OrderedJson outcome, const Confidence& confidence,
                    OrderedJson error) {
  OrderedJson line =
      api::object_of({{"id", format.stamp.id(entry.key)},
                      {"custom_id", entry.custom_id},
                      {entry.dialect == api::Dialect::kAnthropic ? "result" : "response", std::move(outcome)}});
  api::add_confidence(confidence, line);
  if (!format.table_plan.is_null()) line["table"] = format.table_plan;
  line["error"] = std::move(error);
  return json_line(line);
}

std::string request_id(const Entry& entry) { return fmt::format("req_{:016x}", entry.key); }

OrderedJson success_of(const Entry& entry, OrderedJson body) {
  if (entry.dialect == api::Dialect::kAnthropic)
    return api::object_of({{"type", "succeeded"}, {"message", std::move(body)}});
  return api::object_of({{"status_code", 200}, {"request_id", request_id(entry)}, {"body", std::move(body)}});
}

OrderedJson failure_of(const Entry& entry, const Error& error) {
  if (entry.dialect == api::Dialect::kOpenAi) return nullptr;
  OrderedJson body = api::error_body(error, entry.dialect);
  body["request_id"] = request_id(entry);
  return api::object_of({{"type", "errored"}, {"error", std::move(body)}});
}

}  // namespace

std::string answer_line(const LineFormat& format, const Entry& entry, const Task& task,
                        std::span<const Completion> choices) {
  return line_of(format, entry, success_of(entry, task.exchange->whole(choices)), choices.front().confidence, nullptr);
}

std::string failure_line(const LineFormat& format, const Entry& entry, const Error& error) {
  return line_of(format, entry, failure_of(entry, error), {},
                 api::object_of({{"code", api::error_code(error.code())}, {"message", describe(entry, error)}}));
}

std::string describe(const Entry& entry, const Error& error) { return cli::error_message(error.within(entry.place)); }

}  // namespace tarn::batch
