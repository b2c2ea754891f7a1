// Fills in page/page.html. The text and tables are written here, and page/page.js adds the plots.
#include "bench/results/report.h"

#include <stdexcept>

#include "bench/results/compare_text.h"
#include "bench/results/files.h"
#include "bench/results/format.h"
#include "bench/results/standings.h"
#include "cli/support/embedded.h"

namespace cli {
Files page_files();  // page/, and chart.min.js if the build found it.
}

namespace cli::bench {
namespace {

// Markup.

std::string escaped(const std::string& text) { return escape_markup(as_utf8(text)); }

/// `tag` may have attributes after its name. No attribute holds text from the results.
std::string element(const std::string& tag, const std::string& html) {
  return "<" + tag + ">" + html + "</" + tag.substr(0, tag.find(' ')) + ">";
}

std::string text_cells(const std::string& tag, const Strings& texts) {
  std::string cells;
  for (const std::string& text : texts) cells += element(tag, escaped(text));
  return cells;
}

std::string text_row(const std::string& tag, const Strings& texts, const std::string& row = "tr") {
  return element(row, text_cells(tag, texts)) + '\n';
}

std::string table(const Strings& heading, const std::string& rows) {
  return element("table",
                 (heading.empty() ? "" : element("thead", text_row("th", heading))) + rows);
}

/// Nothing if there are no rows.
std::string section(const std::string& title, const Strings& heading, const std::string& rows) {
  return rows.empty() ? "" : element("section", element("h2", title) + table(heading, rows)) + '\n';
}

/// With no '<' in it, JSON cannot end the script element that holds it.
std::string script_safe(const std::string& json) {
  std::string safe;
  for (const char c : json) safe += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return safe;
}

/// Replaces each {{name}} in one pass, so that the values are never searched.
std::string fill(std::string_view form, const Facts& values) {
  std::string html;
  for (std::size_t open = form.find("{{"); open != form.npos; open = form.find("{{")) {
    const std::size_t close = form.find("}}", open);
    html += form.substr(0, open);
    html += values.at(std::string(form.substr(open + 2, close - open - 2)));
    form.remove_prefix(close + 2);
  }
  return html += form;
}

// The parts of the page.

std::string cards(const std::vector<List>& lists) {
  std::string html;
  for (const List& list : lists) {
    std::string items;
    for (const std::string& line : list.lines) items += element("li", escaped(line));
    if (items.empty()) continue;
    html += element(list.bad ? "div class='card bad'" : "div class=card",
                    element("b", escaped(list.title)) + element("ul", items));
  }
  return html;
}

/// The plot reads its figures from this table.
std::string changes(const NamedResults& before, const NamedResults& after, double threshold) {
  const Comparison comparison = compare(before, after, threshold);
  std::vector<List> lists = differences(before, after);
  lists.insert(lists.begin(), conclusion(comparison));
  std::string rows;
  for (const Finding& finding : comparison.findings) {
    std::string tag = "tr";
    if (const std::optional<Estimate>& change = finding.change) {
      tag += " data-change='" + format_fixed(change->value, 4) + " " +
             format_fixed(change->low, 4) + " " + format_fixed(change->high, 4) + "'";
    }
    rows += text_row("td", {finding.work, finding.by, name_of(finding.verdict), finding.text}, tag);
  }
  const std::string text =
      "Each row's median in " + in_quotes(after.name) + " against " + in_quotes(before.name) +
      ". A stable row is corrected by how the peers and limits moved. " +
      "The bars are 95% confidence intervals, and the grey band is the threshold.";
  const std::string figures = element("summary", "The figures, with the worst first") +
                              table({"case", "by", "verdict", "change"}, rows);
  return element("section id=changes data-threshold=" + format_fixed(threshold, 4),
                 element("h2", "Before and after") + cards(lists) + element("p", escaped(text)) +
                     element("div class=plots", "") + element("details", figures));
}

std::string notices(const Results& results) {
  std::size_t simulated = 0, wrong = 0, unstable = 0;
  for (const Case& work : results.cases) {
    for (const Row& row : work.rows) {
      simulated += row.status == Status::Simulated;
      wrong += row.status == Status::Wrong;
      unstable += is_measured(&row) && !is_stable(work, row);
    }
  }
  std::string html;
  if (!results.complete) html += element("p", "This run is incomplete: it was stopped early.");
  const auto note = [&](std::size_t rows, const char* text) {
    if (rows > 0) html += element("p", count_of(rows, "row") + text);
  };
  note(wrong, " gave a wrong output. A kernel that is wrong in one case is plotted in none.");
  note(unstable, " had no stable median: drawn hollow, and given no verdict.");
  note(simulated, " ran on a simulated device: checked, but neither timed nor plotted.");
  return html;
}

std::string fact_rows(const Facts& facts) {
  std::string rows;
  for (const auto& [key, value] : facts) rows += text_row("td", {key, value});
  return rows;
}

std::string problems(const Results& results) {
  std::string wrong, missed, open;
  for (const Case& work : results.cases) {
    for (const Row& row : work.rows) {
      if (row.status == Status::Wrong) wrong += text_row("td", {work.name, row.by, row.note});
    }
    for (const Target& target : work.targets) {
      if (target.met) continue;
      (target.judged ? missed : open) += text_row("td", {work.name, target.text, target.found});
    }
  }
  return section("Wrong outputs", {"case", "by", "cause"}, wrong) +
         section("Targets that accrue missed", {"case", "target", "found"}, missed) +
         section("Targets with no verdict", {"case", "target", "found, but not stable"}, open) +
         section("Missing peers", {"peer", "how to get it"}, fact_rows(results.missing));
}

std::string setup(const Results& results) {
  return section("Hardware", {}, fact_rows(results.hardware)) +
         section("Build", {}, fact_rows(results.build)) +
         section("Peers", {}, fact_rows(results.peers));
}

std::string result_rows(const Results& results) {
  const std::size_t columns = column_names().size();
  std::string html =
      element("thead", text_row("th", concat({{"by", "role"}, column_names(), {""}})));
  for (const Case& work : results.cases) {
    const std::string across = " colspan=" + std::to_string(columns + 3);
    std::string rows = element("tr class=case", element("th" + across, escaped(work.name)));
    for (const Row& row : work.rows) {
      Strings cells = cells_of(work, row, results.baseline);
      cells.resize(columns);
      rows += text_row("td", concat({{row.by, name_of(row.role)}, cells, {remark_on(work, row)}}),
                       "tr class='" + name_of(row.role) + " " + name_of(row.status) + "'");
    }
    for (const std::string& remark : remarks_on(work)) rows += text_row("td" + across, {remark});
    html += element("tbody", rows);
  }
  return html;
}

/// As a shell takes them.
std::string quoted_flags(Strings flags) {
  for (std::string& flag : flags) {
    if (!flag.empty() && find_first(flag, "([^-[:alnum:]_+=:,./])").empty() &&
        !contains(flag, "\n"))
      continue;
    std::string quoted;
    for (const char c : flag) quoted += c == '\'' ? "'\\''" : std::string_view(&c, 1);
    flag = in_quotes(quoted);
  }
  return join(flags, " ");
}

std::string origin(const Results& results) {
  Strings parts{"accrue " + results.version};
  if (!results.commit.empty()) parts.push_back("commit " + results.commit);
  parts.push_back(results.date);
  if (results.hardware.contains("cpu")) parts.push_back(results.hardware.at("cpu"));
  parts.push_back(count_of(results.cases.size(), "case"));
  return join(parts, " · ");
}

}  // namespace

std::string report_html(const NamedResults& run, const std::optional<NamedResults>& before,
                        double threshold) {
  const Results& results = run.results;
  const Results right = without_wrong_kernels(results);
  const Files page = page_files();
  const auto file = [&](const char* name) { return std::string(page.at(name)); };
  if (!page.contains("chart.min.js")) {
    throw std::runtime_error(
        "cannot write a report: this program was built without Chart.js. Install libjs-chart.js "
        "(Debian 12, Ubuntu 22.04 or later), or configure with -DACCRUE_CHART_JS=<the chart.min.js "
        "of Chart.js 3.7 to 3.9>, and build again");
  }
  return fill(page.at("page.html"), {{"date", escaped(results.date)},
                                     {"origin", escaped(origin(results))},
                                     {"flags", escaped(quoted_flags(results.flags))},
                                     {"notices", notices(results)},
                                     {"summary", cards(standings(results))},
                                     {"targets", escaped(count_targets(results))},
                                     {"changes", before ? changes(*before, run, threshold) : ""},
                                     {"legend", escaped(join(legend(results), " "))},
                                     {"problems", problems(results)},
                                     {"setup", setup(results)},
                                     {"rows", result_rows(right)},
                                     {"results", script_safe(json_text(right))},
                                     {"style", file("page.css")},
                                     {"chart_js", file("chart.min.js")},
                                     {"script", file("charts.js") + file("page.js")}});
}

}  // namespace cli::bench
