#include "models/families/family.h"

#include <algorithm>

#include "core/strings.h"

namespace tarn {

ModelConfig Family::read_config(const ConfigReader& in) const {
  ModelConfig config = read(in);
  config.architecture = name;
  config.layout = layout;
  config.check();
  return config;
}

std::span<const Family> families() {
  static const std::vector<Family> all = [] {
    std::vector<Family> list;
    for (const std::vector<Family>& of_file : describe_family_files())
      list.insert(list.end(), of_file.begin(), of_file.end());
    std::ranges::sort(list, {}, &Family::name);
    return list;
  }();
  return all;
}

const Family* try_find_family(std::string_view architecture) {
  constexpr std::string_view kTextOnly = "_text";
  if (architecture.ends_with(kTextOnly)) architecture.remove_suffix(kTextOnly.size());
  for (const Family& family : families()) {
    if (family.name == architecture || contains(family.aliases, architecture)) return &family;
  }
  return nullptr;
}

const Family& find_family(std::string_view architecture) {
  if (const Family* family = try_find_family(architecture)) return *family;
  throw Error(fmt::format("the architecture '{}' is not supported", architecture),
              fmt::format("use a model of one of these: {}", list_names(families(), &Family::name)));
}

}  // namespace tarn
