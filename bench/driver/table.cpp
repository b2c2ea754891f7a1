#include "bench/driver/table.h"

#include <iomanip>

#include "bench/results/names.h"
#include "bench/results/phrases.h"
#include "cli/support/text.h"

namespace cli::bench {
namespace {

void print_line(std::ostream& out, const std::string& name, const Strings& cells,
                const std::string& remark) {
  constexpr int kNameWidth = 24, kCellWidth = 10;
  std::ostringstream line;
  line << "  " << std::left << std::setw(kNameWidth) << name << std::right;
  for (const std::string& cell : cells) line << std::setw(kCellWidth) << cell;
  line << "  " << remark;
  const std::string text = printable(line.str());
  out << text.substr(0, text.find_last_not_of(' ') + 1) << '\n';
}

std::string remark_on(const Row& row) {
  if (row.status == Status::Wrong) return "WRONG, so not timed: " + row.note;
  if (row.status == Status::Skipped) return "skipped: " + row.note;
  Strings parts;
  if (row.status == Status::Simulated) parts.emplace_back("right; simulated, so not timed");
  if (row.error) parts.push_back("error " + format_error(*row.error));
  if (row.repeats) parts.emplace_back(*row.repeats ? "bits repeat" : "bits do NOT repeat");
  return join(parts, ", ");
}

Strings cells_of(const Case& work, const Row& row) {
  const std::optional<Figures> figures = figures_of(work, row);
  if (!figures) return {};
  return {format_value(figures->median, work.unit),
          format_percent(figures->spread),
          std::to_string(row.samples.size()),
          figures->bytes_per_second ? format_fixed(*figures->bytes_per_second / 1e9, 1) : "",
          figures->share ? format_percent(*figures->share) : "",
          figures->ratio ? format_ratio(*figures->ratio) : ""};
}

std::string describe(const Target& target) { return target.text + " (" + target.found + ")"; }

}  // namespace

void print_heading(std::ostream& out, const Results& results) {
  const auto list = [&](const char* prefix, const Facts& items) {
    for (const auto& [name, text] : items) out << prefix << name << ": " << printable(text) << '\n';
  };
  out << "accrue " << results.version << (results.commit.empty() ? "" : " at " + results.commit)
      << '\n';
  list("", results.hardware);
  list("build ", results.build);
  list("peer ", results.peers);
  list("missing peer ", results.missing);
  out << "\nThe spread is the interquartile range. The ratio is a row's median over accrue's.\n\n";
  print_line(out, "", {"median", "spread", "samples", "GB/s", "of limit", "ratio"}, "");
  out.flush();
}

void print_case(std::ostream& out, const Case& work) {
  out << printable(work.name) << '\n';
  for (const Row& row : work.rows) print_line(out, row.by, cells_of(work, row), remark_on(row));
  for (const Target& target : work.targets) {
    out << (target.met ? "  met: " : "  MISSED: ") << printable(describe(target)) << '\n';
  }
  out.flush();
}

Tally print_summary(std::ostream& out, const Results& results) {
  Tally tally;
  std::map<Status, int> rows;
  std::size_t targets = 0;
  out << '\n';
  for (const Case& work : results.cases) {
    targets += work.targets.size();
    for (const Target& target : work.targets) {
      if (target.met) continue;
      ++tally.missed;
      out << printable("MISSED in " + work.name + ": " + describe(target)) << '\n';
    }
    for (const Row& row : work.rows) {
      ++rows[row.status];
      if (row.status != Status::Wrong) continue;
      ++tally.wrong;
      out << printable("WRONG in " + work.name + ": " + row.by + ": " + row.note) << '\n';
    }
  }
  Strings counts;
  for (const auto& [status, count] : rows)
    counts.push_back(std::to_string(count) + " " + name_of(status));
  out << (results.complete ? "" : "Stopped after ") << count_of(results.cases.size(), "case")
      << ".";
  if (!counts.empty()) out << " Rows: " << join(counts, ", ") << '.';
  out << " Targets: " << targets - tally.missed << " of " << targets << " met.\n" << std::flush;
  return tally;
}

}  // namespace cli::bench
