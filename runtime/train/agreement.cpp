#include "runtime/train/agreement.h"

#include <accrue/ops.h>

#include <algorithm>
#include <sstream>

namespace accrue::detail {
namespace {

/// A group can only sum. To tell the others something, a rank fills places that they leave zero.
std::vector<double> summed(ProcessGroup& group, const std::vector<double>& values) {
  Tensor sums = tensor(values, dtype(kFloat64).device(group.device()));
  group.start_sum(sums);
  group.finish();
  sums = sums.cpu();
  return {sums.data_ptr<double>(), sums.data_ptr<double>() + values.size()};
}

std::string text_of(ProcessGroup& group, int rank, double length, const std::string& own) {
  std::vector<double> characters(static_cast<std::size_t>(length));
  if (group.rank() == rank) std::ranges::copy(own, characters.begin());
  std::string text;
  for (const double each : summed(group, characters)) text += static_cast<char>(each);
  return text;
}

}  // namespace

void Agreement::add(const char* topic, std::initializer_list<Piece> fact) {
  text_ += concat({topic, '\n', concat(fact), '\n'});
}

bool Agreement::check(const char* op, ProcessGroup& group, bool flag) const {
  const std::size_t ranks = group.size();
  std::vector<double> table(2 * ranks + 1);
  // A double holds 53 bits.
  table[group.rank()] = static_cast<double>(std::uint64_t{std::hash<std::string>()(text_)} >> 11);
  table[ranks + group.rank()] = static_cast<double>(text_.size());
  table.back() = flag ? 1 : 0;
  table = summed(group, table);
  std::size_t other = 1;
  while (other < ranks && table[other] == table[0]) ++other;
  if (other >= ranks) return table.back() > 0;

  std::istringstream first(text_of(group, 0, table[ranks], text_));
  std::istringstream second(text_of(group, static_cast<int>(other), table[ranks + other], text_));
  std::string topic, other_topic, ours, theirs;
  while (ours == theirs && std::getline(std::getline(first, topic), ours)) {
    std::getline(std::getline(second, other_topic), theirs);
    ACCRUE_CHECK(
        topic == other_topic, op, ": rank 0 and rank ", other,
        " are in different calls. Every rank must broadcast and end windows in one order.");
  }
  fail({op, ": the ranks differ in ", topic, ": rank 0 has ", ours, ", but rank ", other, " has ",
        theirs, ". Give every rank the same model and options."});
}

}  // namespace accrue::detail
