#include "app/table/file_kind.h"

#include <array>

#include "app/terminal/streams.h"
#include "core/strings.h"

namespace tarn::table {
namespace {

struct BinaryFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view kWorkbookRemedy =
    "save the sheet as CSV in UTF-8, or run "
    "`soffice --headless --convert-to 'csv:Text - txt - csv (StarCalc):44,34,76' FILE`";

constexpr auto kBinaryFormats = std::to_array<BinaryFormat>({
    {"PK\x03\x04", "a workbook (.xlsx or .ods) or another zip archive", kWorkbookRemedy},
    {"\xD0\xCF\x11\xE0", "an Excel workbook", kWorkbookRemedy},
    {"PAR1\x15", "a Parquet file", "convert it to CSV, as with pandas.read_parquet(FILE).to_csv(CSV, index=False)"},
    {"ARROW1", "an Arrow file", "convert it to CSV, as with pandas.read_feather(FILE).to_csv(CSV, index=False)"},
    {"\x1F\x8B", "compressed with gzip", "unpack it with gunzip"},
});

std::string start_of(const std::string& path) { return read_some(open_input(path), path); }

}  // namespace

bool has_table_name(const std::string& path) {
  const std::string name = ascii_lower(path);
  return name.ends_with(".csv") || name.ends_with(".tsv");
}

bool has_workbook_name(const std::string& path) {
  const std::string name = ascii_lower(path);
  return name.ends_with(".xlsx") || name.ends_with(".xls") || name.ends_with(".ods") || name.ends_with(".parquet");
}

void refuse_binary_table(const std::string& path) {
  const std::string start = start_of(path);
  for (const auto& [magic, name, remedy] : kBinaryFormats) {
    if (start.starts_with(magic)) throw Error(fmt::format("this is {}, and not text", name), std::string(remedy));
  }
}

ByteOrderMark byte_order_mark(const std::string& path) {
  const std::string start = start_of(path);
  if (start.starts_with("\xEF\xBB\xBF")) return ByteOrderMark::kUtf8;
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ? ByteOrderMark::kWider : ByteOrderMark::kNone;
}

}  // namespace tarn::table
