// Fills in page/page.html. The text and tables are written here, and page/page.js adds the plots.
#include <stdexcept>

#include "bench/results/files.h"
#include "bench/results/names.h"
#include "bench/results/phrases.h"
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

std::string text_row(const std::string& tag, const Strings& texts) {
  std::string cells;
  for (const std::string& text : texts) cells += element(tag, escaped(text));
  return element("tr", cells) + '\n';
}

/// Nothing if there are no rows.
std::string section(const std::string& title, const Strings& heading, const std::string& rows) {
  if (rows.empty()) return "";
  const std::string head = heading.empty() ? "" : element("thead", text_row("th", heading));
  return element("section", element("h2", title) + element("table", head + rows)) + '\n';
}

/// With no '<' in it, JSON cannot end the script element that holds it.
std::string script_safe(const std::string& json) {
  std::string safe;
  for (const char c : json) {
    if (c == '<') {
      safe += "\\u003c";
    } else {
      safe += c;
    }
  }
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

bool is_loss(const Row& row, const Figures& figures) {
  return (row.role == Role::Peer || row.role == Role::User) && figures.ratio.value_or(1) < 1;
}

std::string tile(std::size_t part, std::size_t whole, const std::string& text) {
  if (whole == 0) return "";
  const std::string figure = std::to_string(part) + " of " + std::to_string(whole);
  return element(part < whole ? "li class=bad" : "li", element("b", figure) + " " + text);
}

std::string summary(const Results& results) {
  std::size_t contests = 0, unbeaten = 0, targets = 0, met = 0, checked = 0, right = 0;
  for (const Case& work : results.cases) {
    bool contested = false, beaten = false;
    for (const Row& row : work.rows) {
      checked += row.status != Status::Skipped;
      right += row.status == Status::Measured || row.status == Status::Simulated;
      const std::optional<Figures> figures = figures_of(work, row);
      if (!figures || !figures->ratio || row.role != Role::Peer) continue;
      contested = true;
      beaten = beaten || is_loss(row, *figures);
    }
    contests += contested;
    unbeaten += contested && !beaten;
    targets += work.targets.size();
    for (const Target& target : work.targets) met += target.met;
  }
  return tile(unbeaten, contests, "cases with no peer ahead of accrue") +
         tile(met, targets, "targets met") + tile(right, checked, "rows with no wrong output");
}

std::string notices(const Results& results) {
  std::size_t simulated = 0;
  for (const Case& work : results.cases) {
    for (const Row& row : work.rows) simulated += row.status == Status::Simulated;
  }
  std::string html;
  if (!results.complete) html += element("p", "This run is incomplete: it was stopped early.");
  if (simulated > 0) {
    html += element("p", count_of(simulated, "row") +
                             " ran on a simulated device: checked, but neither timed nor plotted.");
  }
  return html;
}

std::string fact_rows(const Facts& facts) {
  std::string rows;
  for (const auto& [key, value] : facts) rows += text_row("td", {key, value});
  return rows;
}

std::string problems(const Results& results) {
  std::string wrong;
  std::string missed;
  for (const Case& work : results.cases) {
    for (const Row& row : work.rows) {
      if (row.status == Status::Wrong) wrong += text_row("td", {work.name, row.by, row.note});
    }
    for (const Target& target : work.targets) {
      if (!target.met) missed += text_row("td", {work.name, target.text, target.found});
    }
  }
  return section("Wrong outputs", {"case", "by", "cause"}, wrong) +
         section("Missed targets", {"case", "target", "found"}, missed) +
         section("Missing peers", {"peer", "how to get it"}, fact_rows(results.missing));
}

std::string setup(const Results& results) {
  return section("Hardware", {}, fact_rows(results.hardware)) +
         section("Build", {}, fact_rows(results.build)) +
         section("Peers", {}, fact_rows(results.peers));
}

std::string result_row(const Case& work, const Row& row) {
  const auto cell = [](const std::string& text) { return element("td", text); };
  std::string cells = element("th", escaped(row.by)) + element("td class=text", name_of(row.role));
  if (const std::optional<Figures> figures = figures_of(work, row)) {
    const auto& [median, spread, bandwidth, share, ratio] = *figures;
    cells += cell(format_value(median, work.unit));
    cells += cell(row.samples.size() > 1 ? format_percent(spread) : "");
    cells += cell(std::to_string(row.samples.size()));
    cells += cell(bandwidth ? format_fixed(*bandwidth / 1e9, *bandwidth < 1e10 ? 2 : 1) : "");
    cells += cell(share ? format_percent(*share) : "");
    cells +=
        element(is_loss(row, *figures) ? "td class=bad" : "td", ratio ? format_ratio(*ratio) : "");
  } else {
    cells += element(
        row.status == Status::Wrong ? "td colspan=6 class='text bad'" : "td colspan=6 class=text",
        name_of(row.status) + (row.note.empty() ? "" : ": " + escaped(row.note)));
  }
  cells += cell(row.error ? format_error(*row.error) : "");
  cells += cell(!row.repeats ? "" : *row.repeats ? "yes" : "no");
  return element("tr", cells) + '\n';
}

std::string result_rows(const Results& results) {
  std::string html;
  for (const Case& work : results.cases) {
    std::string rows = element("tr class=case", element("th colspan=10", escaped(work.name)));
    for (const Row& row : work.rows) rows += result_row(work, row);
    html += element("tbody", rows);
  }
  return html;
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

std::string report_html(const Results& results) {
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
                                     {"flags", escaped(join(results.flags, " "))},
                                     {"notices", notices(results)},
                                     {"summary", summary(results)},
                                     {"problems", problems(results)},
                                     {"setup", setup(results)},
                                     {"rows", result_rows(results)},
                                     {"results", script_safe(json_text(results))},
                                     {"style", file("page.css")},
                                     {"chart_js", file("chart.min.js")},
                                     {"script", file("charts.js") + file("page.js")}});
}

}  // namespace cli::bench
