#include "bench/results/validate.h"

#include <cmath>
#include <set>
#include <sstream>

#include "bench/results/format.h"
#include "cli/support/text.h"

namespace cli::bench {
namespace {

void validate_row(const Row& row, const std::string& place) {
  const auto check = [&](const char* field, double value) {
    if (std::isfinite(value) && value >= 0) return;
    std::ostringstream text;
    text << place << " has " << value << " in " << field << ", which must be finite and at least 0";
    throw InvalidResults(text.str());
  };
  for (const double sample : row.samples) check("samples", sample);
  check("bytes", row.bytes);
  check("error", row.error.value_or(0));
  if ((row.status == Status::Measured) == row.samples.empty()) {
    throw InvalidResults(place + " is " + name_of(row.status) + " but has " +
                         count_of(row.samples.size(), "sample"));
  }
}

}  // namespace

void validate(const Results& results) {
  std::set<std::string> cases;
  for (const Case& work : results.cases) {
    const std::string place = "case " + in_quotes(work.name);
    if (!cases.insert(work.name).second) throw InvalidResults(place + " appears twice");
    std::set<std::string> rows;
    for (const Row& row : work.rows) {
      const std::string row_place = "row " + in_quotes(row.by) + " of " + place;
      if (!rows.insert(row.by).second) throw InvalidResults(row_place + " appears twice");
      validate_row(row, row_place);
    }
  }
}

}  // namespace cli::bench
