#include "models/families/family.h"

#include <algorithm>

#include "core/error.h"

namespace tarn {
namespace {

Error unsupported_architecture(std::string_view architecture) {
  return Error(fmt::format("the architecture '{:.80}' is not supported", architecture),
               fmt::format("use a model of one of these: {}", list_names(families(), &Family::name)));
}

}  // namespace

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
  const auto found = std::ranges::find(families(), architecture, &Family::name);
  return found == families().end() ? nullptr : &*found;
}

const Family& find_family(std::string_view architecture) {
  if (const Family* family = try_find_family(architecture)) return *family;
  throw unsupported_architecture(architecture);
}

HfFamily find_hf_family(std::string_view model_type) {
  constexpr std::string_view kTextOnly = "_text";
  if (model_type.ends_with(kTextOnly)) model_type.remove_suffix(kTextOnly.size());
  for (const Family& family : families()) {
    const auto type = std::ranges::find(family.hf_types, model_type, &HfModelType::name);
    if (type != family.hf_types.end()) return {family, *type};
  }
  throw unsupported_architecture(model_type);
}

}  // namespace tarn
