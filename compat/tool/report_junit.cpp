#include <algorithm>
#include <sstream>

#include "compat/tool/report.h"

namespace cli {

std::string as_junit(const std::vector<Row>& rows) {
  const auto count = [&](Outcome which) { return std::ranges::count(rows, which, &Row::outcome); };
  std::ostringstream xml;
  xml << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      << R"(  <testsuite name="accrue compat matrix" tests=")" << rows.size() << "\" failures=\""
      << count(Outcome::kFailed) << "\" skipped=\"" << count(Outcome::kSkipped) << "\">\n";
  for (const Row& row : rows) {
    xml << "    <testcase classname=\"" << row.source << "\" name=\"" << escape_markup(row.request)
        << "\" time=\"" << std::to_string(row.seconds) << "\">\n";
    if (row.outcome == Outcome::kFailed) {
      xml << "      <failure type=\"" << row.step << "\" message=\"" << escape_markup(row.message)
          << "\">" << escape_markup(row.log) << "</failure>\n";
    } else if (row.outcome == Outcome::kSkipped) {
      xml << "      <skipped message=\"" << escape_markup(row.message) << "\"/>\n";
    } else {
      xml << "      <system-out>"
          << escape_markup(row.release() + ", " + row.result() + '\n' + row.log)
          << "</system-out>\n";
    }
    xml << "    </testcase>\n";
  }
  xml << "  </testsuite>\n</testsuites>\n";
  return xml.str();
}

}  // namespace cli
