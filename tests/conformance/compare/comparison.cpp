#include "tests/conformance/compare/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace accrue::test {
namespace {

std::vector<std::string> split(const std::string& line, std::string_view separator) {
  std::vector<std::string> fields;
  for (std::size_t start = 0;;) {
    const std::size_t end = line.find(separator, start);
    fields.push_back(line.substr(start, end - start));
    if (end == std::string::npos) return fields;
    start = end + separator.size();
  }
}

bool numbers_agree(const std::string& first, const std::string& second, double tolerance) {
  char* first_end = nullptr;
  char* second_end = nullptr;
  const double a = std::strtod(first.c_str(), &first_end);
  const double b = std::strtod(second.c_str(), &second_end);
  if (first.empty() || second.empty() || *first_end || *second_end) return false;
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return std::abs(a - b) <= tolerance * (1 + std::abs(a));
}

bool agree(const Observation& a, const Observation& b) {
  if (a.text == b.text) return true;
  const double tolerance = std::min(a.tolerance, b.tolerance);
  const std::vector<std::string> first = split(a.text, " ");
  const std::vector<std::string> second = split(b.text, " ");
  return tolerance > 0 &&
         std::equal(first.begin(), first.end(), second.begin(), second.end(),
                    [&](const auto& x, const auto& y) { return numbers_agree(x, y, tolerance); });
}

/// Whether the innermost scenario around `path` that both sides entered ended differently.
bool is_cut_short(std::string path, const Observations& pytorch, const Observations& accrue) {
  for (std::size_t end; (end = path.rfind(" > ")) != std::string::npos;) {
    path.resize(end);
    if (pytorch.contains(path) && accrue.contains(path)) {
      return pytorch.at(path).text != accrue.at(path).text;
    }
  }
  return false;
}

std::string describe(const Observation& seen) {
  return seen.remark.empty() ? seen.text : seen.text + " (" + seen.remark + ")";
}

bool shows(const Difference& difference, const Deliberate::Sign& sign) {
  return std::regex_search(difference.path, sign.path) &&
         std::regex_match(difference.pytorch.text, sign.pytorch) &&
         std::regex_match(difference.accrue.text, sign.accrue);
}

}  // namespace

Observations read_observations(std::istream& in) {
  Observations all;
  for (std::string line; std::getline(in, line);) {
    const std::vector<std::string> fields = split(line, "\t");
    if (fields.size() < 4 ||
        !all.try_emplace(fields[0], Observation{std::stod(fields[1]), fields[2], fields[3]})
             .second) {
      throw std::runtime_error("a malformed or repeated observation: " + line);
    }
  }
  if (all.empty()) throw std::runtime_error("there are no observations");
  return all;
}

std::vector<Difference> find_differences(const Observations& pytorch, const Observations& accrue) {
  const Observation absent{0, "absent", ""};
  std::vector<Difference> differences;
  for (const auto& [path, seen] : pytorch) {
    const auto other = accrue.find(path);
    if (other != accrue.end()) {
      if (!agree(seen, other->second)) differences.push_back({path, seen, other->second});
    } else if (!is_cut_short(path, pytorch, accrue)) {
      differences.push_back({path, seen, absent});
    }
  }
  for (const auto& [path, seen] : accrue) {
    if (!pytorch.contains(path) && !is_cut_short(path, pytorch, accrue)) {
      differences.push_back({path, absent, seen});
    }
  }
  return differences;
}

std::vector<Deliberate> read_deliberate(std::istream& in) {
  std::vector<Deliberate> list;
  for (std::string line; std::getline(in, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    if (!line.starts_with("  ")) {
      list.push_back({line});
      continue;
    }
    const std::vector<std::string> fields = split(line.substr(2), " :: ");
    if (!list.empty() && fields.size() == 3) {
      list.back().signs.push_back(
          {line.substr(2), std::regex(fields[0]), std::regex(fields[1]), std::regex(fields[2])});
    } else if (!list.empty() && line.starts_with("  not observed: ")) {
      list.back().excused = true;
    } else {
      throw std::runtime_error("a malformed deliberate difference: " + line);
    }
  }
  return list;
}

std::vector<std::string> read_titles(std::istream& page) {
  std::vector<std::string> titles;
  bool in_table = false;
  for (std::string line; std::getline(page, line);) {
    if (in_table && line.starts_with("| ")) titles.push_back(split(line.substr(2), " | ")[0]);
    in_table = line.starts_with("| case |") || (in_table && line.starts_with('|'));
  }
  return titles;
}

std::vector<std::string> check_differences(const std::vector<Difference>& differences,
                                           const std::vector<Deliberate>& list) {
  std::vector<std::string> faults;
  std::vector<bool> explained(differences.size());
  for (const Deliberate& entry : list) {
    if (entry.signs.empty() && !entry.excused) faults.push_back("not asserted: " + entry.title);
    for (const Deliberate::Sign& sign : entry.signs) {
      bool shown = false;
      for (std::size_t i = 0; i < differences.size(); ++i) {
        if (shows(differences[i], sign)) explained[i] = shown = true;
      }
      if (!shown) faults.push_back("no longer seen: " + entry.title + "\n  " + sign.source);
    }
  }
  for (std::size_t i = 0; i < differences.size(); ++i) {
    if (explained[i]) continue;
    faults.push_back(differences[i].path + "\n  PyTorch: " + describe(differences[i].pytorch) +
                     "\n  accrue:  " + describe(differences[i].accrue));
  }
  return faults;
}

std::vector<std::string> check_titles(const std::vector<Deliberate>& list,
                                      const std::vector<std::string>& titles) {
  std::vector<std::string> faults;
  std::vector<std::string> unlisted = titles;
  for (const Deliberate& entry : list) {
    if (std::erase(unlisted, entry.title) == 0) faults.push_back("not documented: " + entry.title);
  }
  for (const std::string& title : unlisted) faults.push_back("not asserted: " + title);
  return faults;
}

}  // namespace accrue::test
