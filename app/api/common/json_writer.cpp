#include "app/api/common/json_writer.h"

#include <spdlog/fmt/fmt.h>

#include "models/io/common/user_json.h"

namespace tarn::api {

OrderedJson object_of(std::initializer_list<Member> members) {
  OrderedJson object = OrderedJson::object();
  for (const auto& [key, value] : members) object[std::string(key)] = std::move(value);
  return object;
}

OrderedJson list_of(OrderedJson item) {
  OrderedJson list = empty_list();
  list.push_back(std::move(item));
  return list;
}

OrderedJson empty_list() { return OrderedJson::array(); }

OrderedJson list_of_bytes(std::string_view bytes) { return std::vector<unsigned char>(bytes.begin(), bytes.end()); }

OrderedJson text_or_null(std::string_view text) { return text.empty() ? OrderedJson() : OrderedJson(text); }

std::string data_event(const OrderedJson& data) { return fmt::format("data: {}\n", json_line(data)); }

std::string typed_event(std::string_view type, OrderedJson data) {
  OrderedJson typed = object_of({{"type", type}});
  for (const auto& member : data.items()) typed[member.key()] = std::move(member.value());
  return fmt::format("event: {}\n{}", type, data_event(typed));
}

}  // namespace tarn::api
