#include "models/grammar/string_formats.h"

#include <fmt/format.h>

#include <map>

namespace tarn::grammar {
namespace {

using StringFormats = std::map<std::string, StringFormat, std::less<>>;

void add_time_formats(StringFormats& formats) {
  const std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|)"
      R"(([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29))";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d)";
  const auto time = [&](std::string_view decimals) {
    return fmt::format(R"({}(\.\d{})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))", clock, decimals);
  };
  const std::string span = R"(T(\d{1,4}H(\d{1,2}M(\d{1,2}S)?)?|\d{1,4}M(\d{1,2}S)?|\d{1,6}S))";
  const std::string any_span = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  formats["date"] = {date, date};
  formats["time"] = {time("{1,6}"), time("+")};
  formats["draft3-time"] = {clock, clock};
  formats["date-time"] = {date + "T" + time("{1,6}"), date + "T" + time("+")};
  formats["duration"] = {fmt::format(R"(P(\d{{1,5}}D({0})?|{0}))", span),
                         fmt::format(R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({0})?|{0}|\d+W))", any_span)};
}

// Eight groups, or fewer around a "::".
std::string any_ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", group, least - 1, most - 1);
  };
  std::string all = groups(8, 8);
  for (int before = 0; before < 8; ++before)
    all += fmt::format("|{}::{}{}", groups(before, before), groups(1, 7 - before), before < 7 ? "?" : "");
  return all;
}

void add_address_formats(StringFormats& formats) {
  const std::string host = R"(([a-z0-9]{1,24}(-[a-z0-9]{1,24}){0,2}\.){1,3}[a-z]{2,12})";
  // A label has at most 63 characters, and a name 253.
  const std::string any_host = R"(([a-zA-Z0-9]{1,20}(-[a-zA-Z0-9]{1,20}){0,2}\.){0,3}[a-zA-Z][a-zA-Z0-9]{0,19})"
                               R"((-[a-zA-Z0-9]{1,20}){0,2})";
  const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]+)";
  const std::string label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = fmt::format(R"({0}(\.{0}){{3}})", octet);
  formats["hostname"] = formats["idn-hostname"] = {host, any_host};
  formats["email"] = formats["idn-email"] = {
      R"([\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@([a-z0-9]{1,24}(-[a-z0-9]{1,24})?\.){1,3}[a-z]{2,12})",
      fmt::format(R"({0}(\.{0})*@{1}(\.{1})+)", atom, label)};
  formats["ipv4"] = {ipv4, ipv4};
  formats["ipv6"] = {any_ipv6(), any_ipv6()};

  const std::string url = "https?://" + host + R"((/[\w.~/?=&+-]{0,500})?)";
  const auto piece = [](std::string_view more) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[0-9a-fA-F]{{2}}))", more);
  };
  const std::string path = fmt::format("(/{}*)?", piece(":@/"));
  const std::string authority = fmt::format(R"(//({}*@)?{}*(:\d+)?{})", piece(":"), piece(""), path);
  const std::string ending = fmt::format(R"((\?{0}*)?(#{0}*)?)", piece(":@/?"));
  const std::string any_uri =
      fmt::format("[a-zA-Z][a-zA-Z0-9+.-]*:({}|/?({}{}*)?){}", authority, piece(":@"), piece(":@/"), ending);
  const std::string relative =
      fmt::format("({}|/({}{}*)?|{}+{})?{}", authority, piece(":@"), piece(":@/"), piece("@"), path, ending);
  formats["uri"] = formats["iri"] = {url, any_uri};
  formats["uri-reference"] = formats["iri-reference"] = {url + R"(|/?([\w.~-][\w.~/?=&+-]{0,500})?(#[\w.~/-]{0,100})?)",
                                                         any_uri + "|" + relative};
  const std::string uri_template = R"(([\w.~!#$&()*+,/:;=?@-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)";
  formats["uri-template"] = {uri_template, uri_template};
}

void add_other_formats(StringFormats& formats) {
  const auto uuid = [](std::string_view digit, std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", digit, version, variant);
  };
  const std::string_view lower = "[0-9a-f]";
  const std::string_view hex = "[0-9a-fA-F]";
  formats["uuid"] = {uuid(lower, lower, lower), uuid(hex, hex, hex)};
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"})
    formats["uuid" + version] = {uuid(lower, version, "[89ab]"), uuid(hex, version, "[89abAB]"), false};

  const std::string pointer = "(/([^/~]|~[01])*)*";
  const std::string relative_pointer = fmt::format(R"((0|[1-9]\d{{0,8}})(#|{}))", pointer);
  formats["json-pointer"] = {pointer, pointer};
  formats["relative-json-pointer"] = {relative_pointer, relative_pointer};

  // Groups do not nest, and counts have one digit, so that they can be seen to rise.
  const std::string escape = R"(\\[dDsSwWnt.*+?()\[\]{}|^$\\/])";
  const std::string members = fmt::format(R"(\[\^?(a-[fz]|A-[FZ]|[01]-9|[\w .,:/@+]|{})+-?\])", escape);
  const std::string count = R"((([*+?]|\{\d(,([1-9]\d)?)?\}|\{([01],[1-9]|[2-4],[4-9])\})\??)?)";
  const std::string piece = fmt::format(R"(([\w !"#%&',/:;<=>@~.-]|{}|{}){}|[|^$])", escape, members, count);
  const std::string regex = fmt::format(R"(({0}|\((\?:)?({0})*\){1})*)", piece, count);
  formats["regex"] = {regex, regex};

  const auto base64 = [](std::string_view digit) {
    return fmt::format("({0}{{4}})*({0}[AQgw]==|{0}{{2}}[AEIMQUYcgkosw048]=)?", digit);
  };
  formats["byte"] = formats["base64"] = {base64("[A-Za-z0-9+/]"), base64("[A-Za-z0-9+/]"), false};
}

StringFormats all_string_formats() {
  StringFormats formats;
  add_time_formats(formats);
  add_address_formats(formats);
  add_other_formats(formats);
  for (auto& entry : formats) {
    for (std::string* source : {&entry.second.usual, &entry.second.wide}) *source = "^(" + *source + ")$";
  }
  return formats;
}

}  // namespace

const StringFormat* find_string_format(std::string_view name) {
  static const StringFormats formats = all_string_formats();
  const auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

}  // namespace tarn::grammar
