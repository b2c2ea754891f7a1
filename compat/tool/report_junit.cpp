#include <algorithm>
#include <sstream>

#include "compat/tool/report.h"

namespace cli {
namespace {

/// The length in bytes of the first character of `text`, or 0 if XML does not allow it.
std::size_t allowed_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return byte(0) >= ' ' || contains("\t\n\r", text.substr(0, 1));
  const std::size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || text.size() < length) return 0;
  char32_t code = byte(0) & (0x7F >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3F);
  }
  if (length == 4) return code >= 0x10000 && code <= 0x10FFFF ? 4 : 0;
  if (length == 3 && (code < 0x800 || (code >= 0xD800 && code < 0xE000) || code > 0xFFFD)) return 0;
  return length;
}

std::string escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const std::size_t length = allowed_length(text);
    switch (text.front()) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += length == 0 ? "\uFFFD" : text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return escaped;
}

}  // namespace

std::string as_junit(const std::vector<Row>& rows) {
  const auto count = [&](Outcome outcome) {
    return std::count_if(rows.begin(), rows.end(),
                         [&](const Row& row) { return row.outcome == outcome; });
  };
  std::ostringstream xml;
  xml << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      << R"(  <testsuite name="accrue compat matrix" tests=")" << rows.size() << "\" failures=\""
      << count(Outcome::kFailed) << "\" skipped=\"" << count(Outcome::kSkipped) << "\">\n";
  for (const Row& row : rows) {
    xml << "    <testcase classname=\"" << row.source << "\" name=\"" << escape(row.request)
        << "\" time=\"" << std::to_string(row.seconds) << "\">\n";
    if (row.outcome == Outcome::kFailed) {
      xml << "      <failure type=\"" << row.step << "\" message=\"" << escape(row.message) << "\">"
          << escape(row.log) << "</failure>\n";
    } else if (row.outcome == Outcome::kSkipped) {
      xml << "      <skipped message=\"" << escape(row.message) << "\"/>\n";
    } else {
      xml << "      <system-out>" << escape(row.release() + ", " + row.result() + '\n' + row.log)
          << "</system-out>\n";
    }
    xml << "    </testcase>\n";
  }
  xml << "  </testsuite>\n</testsuites>\n";
  return xml.str();
}

}  // namespace cli
