// Results as one flat table.
#include <charconv>

#include "bench/results/figures.h"
#include "bench/results/files.h"
#include "bench/results/format.h"

namespace cli::bench {
namespace {

constexpr std::array kAxes{"device", "threads", "size",         "types", "offset",
                           "stride", "tensors", "streams",      "cache", "strategy",
                           "batch",  "work",    "micro-batches"};

std::string text_cell(std::string_view text) {
  // In some locales a spreadsheet starts a new cell at any of these, whatever the quotes.
  constexpr std::string_view kBreaks = ";\t\r\n";
  std::string cell;
  bool at_start = true;
  for (const char c : as_utf8(text)) {
    const std::string_view one(&c, 1);
    if (at_start && contains("=+-@", one)) cell += '\'';  // Or it would be run as a formula.
    at_start = contains(kBreaks, one) || (at_start && contains(" \"", one));
    cell += c == '"' ? "\"\"" : c == '\0' ? "\\x00" : one;
  }
  const bool plain =
      cell.find_first_of(",\"") == cell.npos && cell.find_first_of(kBreaks) == cell.npos;
  return plain ? cell : '"' + cell + '"';
}

/// The shortest digits that read back as the same value.
std::string number_cell(std::optional<double> value) {
  if (!value) return "";
  std::array<char, 32> digits;
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), *value).ptr};
}

std::string flag_cell(std::optional<bool> flag) { return !flag ? "" : *flag ? "true" : "false"; }

std::string heading() {
  Strings cells{"case", "suite"};
  cells.insert(cells.end(), kAxes.begin(), kAxes.end());
  append(cells,
         {"by", "role", "status", "unit", "samples", "median", "spread", "bytes_per_second",
          "share", "ratio", "error", "repeats", "note", "elements", "low", "high", "stable"});
  return join(cells, ",") + "\r\n";
}

std::string line_of(const Case& work, const Row& row, const std::string& baseline) {
  Strings cells{text_cell(work.name), text_cell(work.suite)};
  for (const char* axis : kAxes) {
    const auto found = work.axes.find(axis);
    cells.push_back(found != work.axes.end() ? text_cell(found->second) : "");
  }
  append(cells, {text_cell(row.by), name_of(row.role), name_of(row.status), name_of(work.unit),
                 std::to_string(row.samples.size())});
  const std::optional<Figures> figures = figures_of(work, row, baseline);
  const Figures found = figures.value_or(Figures());
  const auto add_figures = [&](const Strings& more) {
    append(cells, figures ? more : Strings(more.size()));
  };
  add_figures({number_cell(found.median.value), number_cell(found.spread),
               number_cell(found.bytes_per_second), number_cell(found.share),
               found.ratio ? number_cell(found.ratio->value) : ""});
  append(cells, {number_cell(row.error), flag_cell(row.repeats), text_cell(row.note),
                 number_cell(elements_of(work))});
  add_figures(
      {number_cell(found.median.low), number_cell(found.median.high), flag_cell(found.stable)});
  return join(cells, ",") + "\r\n";
}

}  // namespace

void write_csv(const fs::path& path, const Results& results) {
  std::string text = heading();
  for (const Case& work : results.cases) {
    for (const Row& row : work.rows) text += line_of(work, row, results.baseline);
  }
  replace_file(path, text);
}

}  // namespace cli::bench
