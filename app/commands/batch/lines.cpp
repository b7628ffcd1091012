#include "app/commands/batch/lines.h"

#include "app/api/errors.h"
#include "app/cli/error_message.h"

namespace tarn::batch {
namespace {

std::string line_of(const Stamp& stamp, const Entry& entry, OrderedJson response, OrderedJson error) {
  return json_line({{"id", stamp.id(entry.key)},
                    {"custom_id", entry.custom_id},
                    {"response", std::move(response)},
                    {"error", std::move(error)}});
}

}  // namespace

std::string answer_line(const Stamp& stamp, const Entry& entry, const Task& task, std::span<const Completion> choices) {
  OrderedJson body = task.exchange->whole(choices);
  const std::string request_id = fmt::format("req_{:016x}", entry.key);
  return line_of(stamp, entry, {{"status_code", 200}, {"request_id", request_id}, {"body", std::move(body)}}, nullptr);
}

std::string failure_line(const Stamp& stamp, const Entry& entry, const Error& error) {
  return line_of(stamp, entry, nullptr, {{"code", api::error_code(error.code())}, {"message", describe(entry, error)}});
}

std::string describe(const Entry& entry, const Error& error) { return cli::error_message(error.within(entry.place)); }

}  // namespace tarn::batch
