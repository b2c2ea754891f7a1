#include "bench/driver/table.h"

#include <iomanip>

#include "bench/results/format.h"
#include "bench/results/standings.h"

namespace cli::bench {
namespace {

void print_line(std::ostream& out, const std::string& name, const Strings& cells,
                const std::string& remark) {
  constexpr int kNameWidth = 24, kCellWidth = 9;
  std::ostringstream line;
  line << "  " << std::left << std::setw(kNameWidth) << name << std::right;
  for (const std::string& cell : cells) line << ' ' << std::setw(kCellWidth) << cell;
  line << "  " << remark;
  const std::string text = printable(line.str());
  out << text.substr(0, text.find_last_not_of(' ') + 1) << '\n';
}

std::string describe(const Target& target) { return target.text + " (found " + target.found + ")"; }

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
  out << '\n';
  for (const std::string& line : legend(results)) out << printable(line) << '\n';
  out << '\n';
  print_line(out, "", column_names(), "");
  out.flush();
}

void print_last_case(std::ostream& out, const Results& results) {
  const Case work = without_wrong_kernels(results, results.cases.back());
  out << printable(work.name) << '\n';
  for (const Row& row : work.rows)
    print_line(out, row.by, cells_of(work, row, results.baseline), remark_on(work, row));
  for (const std::string& remark : remarks_on(work)) out << "  " << printable(remark) << '\n';
  for (const Target& target : work.targets) {
    const char* verdict = !target.judged ? "has no verdict" : target.met ? "met" : "MISSED";
    out << "  accrue's target " << verdict << ": " << printable(describe(target)) << '\n';
  }
  out.flush();
}

Tally print_summary(std::ostream& out, const Results& results) {
  Tally tally;
  std::map<std::string, int> rows;
  out << '\n';
  for (const Case& work : results.cases) {
    for (const Target& target : work.targets) {
      if (target.met) continue;
      ++(target.judged ? tally.missed : tally.unjudged);
      if (target.judged)
        out << printable("accrue MISSED in " + work.name + ": " + describe(target)) << '\n';
    }
    for (const Row& row : work.rows) {
      ++rows[is_measured(&row) && !is_stable(work, row) ? "not stable" : name_of(row.status)];
      if (row.status != Status::Wrong) continue;
      ++tally.wrong;
      out << printable("WRONG in " + work.name + ": " + row.by + ": " + row.note) << '\n';
    }
  }
  Strings counts;
  for (const auto& [status, count] : rows) counts.push_back(std::to_string(count) + " " + status);
  Strings sentences{(results.complete ? "" : "Stopped after ") +
                    count_of(results.cases.size(), "case") + "."};
  if (!counts.empty()) sentences.push_back("Rows: " + join(counts, ", ") + ".");
  if (const std::string targets = count_targets(results); !targets.empty())
    sentences.push_back(targets);
  out << join(sentences, " ") << '\n';
  if (rows.contains("not stable"))
    out << "For stable rows, use a quieter machine, a longer --max-time or smaller sizes.\n";
  for (const List& standing : standings(results)) out << text_of(standing);
  out.flush();
  return tally;
}

}  // namespace cli::bench
