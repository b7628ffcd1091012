#include "models/tools/tool_set.h"

#include <set>

#include "core/error.h"
#include "core/strings.h"
#include "models/io/common/json_file.h"

namespace tarn::tools {
namespace {

constexpr size_t kMaxTools = 1024;
constexpr size_t kMaxToolNameBytes = 128;

[[noreturn]] void refuse_tools(std::string_view place, std::string cause, std::string remedy) {
  throw Error(At(place), std::move(cause), std::move(remedy), ErrorCode::kInvalidRequest);
}

OrderedJson read_parameters(const OrderedJson& given, std::string_view place) {
  OrderedJson schema = given.is_null() ? OrderedJson::object() : given;
  const OrderedJson& type = member(schema, "type");
  const bool allows_object =
      !schema.contains("type") || type == "object" || (type.is_array() && contains(type, "object"));
  if (!schema.is_object() || !allows_object)
    refuse_tools(place, "the parameters are not the schema of an object", R"(give one with "type": "object")");
  schema["type"] = "object";
  if (schema.size() == 1) schema["properties"] = OrderedJson::object();
  return schema;
}

Tool read_tool(const OrderedJson& given, std::string_view place) {
  const OrderedJson& function = member(given, "function");
  if (member(given, "type") != "function" || !member(function, "name").is_string()) {
    refuse_tools(place, "it is not a function with a name",
                 R"(write it like {"type": "function", "function": {"name": "get_time"}})");
  }
  const auto name = function["name"].get<std::string>();
  if (name.empty() || name.size() > kMaxToolNameBytes || name.find_first_not_of(kNameCharacters) != std::string::npos) {
    refuse_tools(place, fmt::format("{:.80} cannot be a tool's name", function["name"].dump()),
                 fmt::format("use 1 to {} ASCII letters, digits, underscores, hyphens and dots", kMaxToolNameBytes));
  }
  const OrderedJson& description = member(function, "description");
  if (!description.is_null() && !description.is_string())
    refuse_tools(place, "the description is not a string", "correct it");
  const OrderedJson& strict = member(function, "strict");
  if (!strict.is_null() && !strict.is_boolean()) refuse_tools(place, "strict is not true or false", "correct it");
  return {name, description.is_null() ? "" : description.get<std::string>(),
          read_parameters(member(function, "parameters"), place), strict == true, std::string(place)};
}

}  // namespace

std::vector<Tool> read_tools(const OrderedJson& tools, const ToolChoice& choice) {
  if ((!tools.is_null() && !tools.is_array()) || tools.size() > kMaxTools)
    refuse_tools("tools", fmt::format("they are not a list of at most {}", kMaxTools), "give one");
  std::vector<Tool> all;
  std::set<std::string> names;
  for (const OrderedJson& given : tools) {
    const std::string place = fmt::format("tools[{}]", all.size());
    all.push_back(read_tool(given, place));
    if (!names.insert(all.back().name).second)
      refuse_tools(place, fmt::format("an earlier tool is also named {}", all.back().name), "rename one");
  }
  for (const std::string& name : choice.names) {
    if (!names.contains(name))
      refuse_tools("tool_choice", fmt::format("no tool is named {:.80}", OrderedJson(name).dump()),
                   "add it to the tools");
  }
  if (all.empty() && choice.mode == ToolChoice::Mode::kRequired)
    refuse_tools("tool_choice", "a call is required, but there are no tools", "give some");
  return all;
}

ToolSet::ToolSet(const CallFormat& call_format, std::vector<Tool> all, const ToolChoice& choice)
    : format(&call_format),
      tools(std::move(all)),
      is_required(choice.mode == ToolChoice::Mode::kRequired),
      is_parallel(choice.parallel) {
  std::erase_if(tools, [&](const Tool& tool) { return !choice.names.empty() && !contains(choice.names, tool.name); });
}

}  // namespace tarn::tools
