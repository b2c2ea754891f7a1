// A token file holds decimal ids separated by spaces. Blank lines and a byte-order mark are
// skipped.
#include "examples/lm/text.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <string>

#include "examples/lm/files.h"

namespace lm {
namespace {

using std::to_string;

constexpr int64_t kIgnored = -100;
constexpr const char* kHowToGetTokens =
    "Run examples/lm/prepare.py to turn text into this model's token ids, and pass its file with "
    "--tokens.";

// Returns -1 for a word that is not a number.
int64_t parse_id(const std::string& word) {
  int64_t id = -1;
  const char* end = word.data() + word.size();
  return std::from_chars(word.data(), end, id).ptr == end ? id : -1;
}

}  // namespace

std::vector<Sequence> read_sequences(const std::filesystem::path& path, const Limits& limits) {
  const std::string text = read_file(path, kHowToGetTokens);
  std::istringstream lines(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  std::vector<Sequence> sequences;
  std::string line;
  for (int64_t number = 1; std::getline(lines, line); ++number) {
    Sequence ids;
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      ids.push_back(parse_id(word));
      if (ids.back() >= 0 && ids.back() < limits.vocabulary) continue;
      throw FileError(path,
                      "word " + to_string(ids.size()) + " of line " + to_string(number) +
                          " is not a token id from 0 to " + to_string(limits.vocabulary - 1),
                      kHowToGetTokens);
    }
    if (ids.empty()) continue;
    if (ids.size() == 1 || std::ssize(ids) > limits.positions + 1) {
      throw FileError(path,
                      "line " + to_string(number) + " has length " + to_string(ids.size()) +
                          ", but the model takes 2 to " + to_string(limits.positions + 1) + " ids",
                      ids.size() == 1 ? "Remove the line." : "Split the line.");
    }
    sequences.push_back(std::move(ids));
  }
  if (sequences.empty()) throw FileError(path, "it holds no tokens", kHowToGetTokens);
  return sequences;
}

int64_t longest_of(std::span<const Sequence> sequences) {
  int64_t longest = 0;
  for (const Sequence& ids : sequences) longest = std::max(longest, std::ssize(ids) - 1);
  return longest;
}

Batch make_batch(std::span<const Sequence> sequences, accrue::Device device, int64_t length) {
  const int64_t longest = std::max(length, longest_of(sequences));
  const int64_t rows = std::ssize(sequences);
  const accrue::Tensor inputs = accrue::zeros({rows, longest}, accrue::kInt64);
  const accrue::Tensor targets = accrue::full({rows, longest}, kIgnored);
  int64_t tokens = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const Sequence& ids = sequences[row];
    std::copy(ids.begin(), ids.end() - 1, inputs.data_ptr<int64_t>() + row * longest);
    std::copy(ids.begin() + 1, ids.end(), targets.data_ptr<int64_t>() + row * longest);
    tokens += std::ssize(ids) - 1;
  }
  return {inputs.to(device), targets.to(device), tokens};
}

}  // namespace lm
