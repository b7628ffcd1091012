#pragma once

#include <nlohmann/json.hpp>

#include "core/ordered_json.h"

// Writing JSON, and server-sent events.
namespace tarn::api {

struct Member {  // NOLINT(bugprone-exception-escape): moving JSON does not throw
  std::string_view key;
  mutable OrderedJson value;  // so that it can be moved out of an initializer list
};

// These compile to far less code than nlohmann's own initializer lists, and never take an object for a list.
OrderedJson object_of(std::initializer_list<Member> members);
OrderedJson list_of(OrderedJson item);
OrderedJson empty_list();
OrderedJson list_of_bytes(std::string_view bytes);

// Null for an empty text.
OrderedJson text_or_null(std::string_view text);

// An event without a name, as OpenAI's chunks are.
std::string data_event(const OrderedJson& data);
// An event whose name is also the first member of its data, "type".
std::string typed_event(std::string_view type, OrderedJson data);

}  // namespace tarn::api
