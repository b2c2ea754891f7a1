// Compares what the two libraries did, and holds the differences to the list of deliberate ones.
#pragma once

#include <cstddef>
#include <istream>
#include <map>
#include <regex>
#include <string>
#include <vector>

namespace accrue::test {

struct Observation {
  double tolerance = 0;  ///< If not zero, the text is a list of numbers.
  std::string text;
  std::string remark;  ///< Shown, but not compared.
};
using Observations = std::map<std::string, Observation>;

/// Throws if a line is malformed, or if there are none.
Observations read_observations(std::istream& in);

struct Difference {
  std::string path;
  Observation pytorch;
  Observation accrue;
};

/// What only one side observed is a difference, unless its scenario threw on one side alone: then
/// that is the difference.
std::vector<Difference> find_differences(const Observations& pytorch, const Observations& accrue);

/// A row of the page of differences, and the differences that show it.
struct Deliberate {
  struct Sign {
    std::string source;
    std::regex path, pytorch, accrue;
  };

  std::string title;
  std::vector<Sign> signs;
  bool excused = false;  ///< The suite cannot observe it.
};

std::vector<Deliberate> read_deliberate(std::istream& in);

/// The first cell of each row of those tables of a Markdown page that are headed "case".
std::vector<std::string> read_titles(std::istream& page);

/// One message for each difference that is not deliberate, and each sign that no difference shows.
std::vector<std::string> check_differences(const std::vector<Difference>& differences,
                                           const std::vector<Deliberate>& list);

/// One message for each title that only the list or only the page has.
std::vector<std::string> check_titles(const std::vector<Deliberate>& list,
                                      const std::vector<std::string>& titles);

}  // namespace accrue::test
