#include <algorithm>

#include "compat/tool/report.h"

namespace cli {
namespace {

/// Pads each of the first `columns` columns to one width.
void align(std::vector<Strings>& lines, std::size_t columns) {
  for (std::size_t column = 0; column < columns; ++column) {
    std::size_t width = 0;
    for (const Strings& line : lines) width = std::max(width, line[column].size());
    for (Strings& line : lines) line[column].resize(width, ' ');
  }
}

std::string escape_cell(const std::string& text) {
  std::string cell;
  for (const char c : text) {
    if (contains("|\\<`*[", {&c, 1})) cell += '\\';
    cell += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return cell;
}

}  // namespace

std::string as_text(const Probe& found) {
  std::vector<Strings> lines;
  found.for_each([&](const char* /*key*/, const char* label, const auto& finding) {
    lines.push_back({label, finding.text(), finding.how});
  });
  align(lines, 2);
  std::string text = "PyTorch in " + found.installation.root.string() + "\n\n";
  for (const Strings& line : lines) text += join(line, "  ") + '\n';
  return text;
}

std::string as_table(const std::vector<Row>& rows) {
  std::vector<Strings> lines{{"Release", "Source", "Arguments", "Stream design", "Node pointer",
                              "C++ standard", "Result"}};
  for (const Row& row : rows) {
    const Probe& torch = row.torch;
    lines.push_back({row.release(), row.source, torch.arguments.text(), torch.stream_design.text(),
                     torch.node_pointer.text(), torch.cxx_standard.text(), row.result()});
    for (std::string& cell : lines.back()) cell = escape_cell(cell);
  }
  align(lines, lines.front().size());
  Strings rule = lines.front();
  for (std::string& cell : rule) cell.assign(cell.size(), '-');
  lines.insert(lines.begin() + 1, rule);
  std::string text;
  for (const Strings& line : lines) text += "| " + join(line, " | ") + " |\n";
  return text;
}

}  // namespace cli
