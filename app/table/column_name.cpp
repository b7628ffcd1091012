#include "app/table/column_name.h"

#include <utf8proc.h>

#include <memory>

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::table {

std::string folded_name(std::string_view name) {
  const std::string valid = to_valid_utf8(name);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(valid.c_str())), std::free);
  if (!folded) throw std::bad_alloc();
  std::string result;
  for (const char c : trim(reinterpret_cast<const char*>(folded.get()))) {
    const bool is_space = contains(kWhiteSpace, c);
    if (!is_space || !result.ends_with(' ')) result += is_space ? ' ' : c;
  }
  return result;
}

std::vector<Index> columns_named(std::span<const std::string> header, std::string_view name) {
  const auto find_all = [&](const auto& matches) {
    std::vector<Index> found;
    for (Index column = 0; column < std::ssize(header); ++column) {
      if (matches(header[column])) found.push_back(column);
    }
    return found;
  };
  std::vector<Index> exact = find_all([&](const std::string& cell) { return trim(cell) == trim(name); });
  if (!exact.empty()) return exact;
  const std::string wanted = folded_name(name);
  return find_all([&](const std::string& cell) { return folded_name(cell) == wanted; });
}

Index column_named(std::span<const std::string> header, std::string_view name) {
  const std::vector<Index> found = columns_named(header, name);
  if (found.empty())
    throw Error(fmt::format("it has no '{:.80}'", name), "add that, or name one of these: " + list_columns(header));
  if (found.size() > 1) {
    throw Error(fmt::format("columns {} and {} are both named '{:.80}'", found[0] + 1, found[1] + 1, name),
                "rename one");
  }
  return found[0];
}

std::string list_columns(std::span<const std::string> header) {
  constexpr size_t kMaxListed = 12;
  const auto quoted = [](const std::string& name) { return fmt::format("'{:.40}'", to_valid_utf8(trim(name))); };
  return list_names(header.first(std::min(header.size(), kMaxListed)), quoted) +
         (header.size() > kMaxListed ? fmt::format(" and {} more", header.size() - kMaxListed) : "");
}

}  // namespace tarn::table
