#include "runtime/optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace accrue::detail {
namespace {

constexpr double kDecrease = 1e-4;
constexpr double kCurvature = 0.9;
/// A bracket is too narrow to matter once no parameter differs by this much across it.
constexpr double kNarrowest = 1e-9;
/// Evaluations after the first.
constexpr int kMostTrials = 25;

/// The minimum of the cubic through two points, kept within [least, most], or the middle of that
/// range if the cubic has none.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double least, double most) {
  const LinePoint& left = a.t <= b.t ? a : b;
  const LinePoint& right = a.t <= b.t ? b : a;
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t);
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  if (std::isnan(root)) return (least + most) / 2;
  const double share = (right.slope + root - bend) / (right.slope - left.slope + 2 * root);
  return std::min(std::max(right.t - (right.t - left.t) * share, least), most);
}

class WolfeSearch {
 public:
  WolfeSearch(FunctionRef<LinePoint(double)> evaluate, const LinePoint& start, double reach)
      : evaluate_(evaluate), start_(start), reach_(reach) {}

  /// Lengthens the step until it is acceptable, or an acceptable one must lie behind it.
  LinePoint expand(double first_t) {
    LinePoint previous = start_;
    LinePoint point = evaluate_(first_t);
    for (; trials_ < kMostTrials; ++trials_) {
      if (too_high(point) || (trials_ > 1 && point.loss >= previous.loss)) {
        return narrow(previous, point);
      }
      if (flat_enough(point)) return point;
      if (point.slope >= 0) return narrow(previous, point);
      const double t =
          cubic_minimum(previous, point, point.t + 0.01 * (point.t - previous.t), point.t * 10);
      previous = std::exchange(point, evaluate_(t));
    }
    return start_.loss <= point.loss ? start_ : point;
  }

 private:
  bool too_high(const LinePoint& point) const {
    return point.loss > start_.loss + kDecrease * point.t * start_.slope;
  }
  bool flat_enough(const LinePoint& point) const {
    return std::abs(point.slope) <= -kCurvature * start_.slope;
  }

  /// Shrinks a bracket, whose end `low` is kept the one with the lower loss.
  LinePoint narrow(LinePoint low, LinePoint high) {
    if (!(low.loss <= high.loss)) std::swap(low, high);
    while (trials_++ < kMostTrials) {
      LinePoint point = evaluate_(next_trial(low, high));
      if (too_high(point) || point.loss >= low.loss) {
        high = std::move(point);
        if (high.loss < low.loss) std::swap(low, high);
      } else {
        if (flat_enough(point)) return point;
        if (point.slope * (high.t - low.t) >= 0) high = low;
        low = std::move(point);
      }
      if (std::abs(high.t - low.t) * reach_ < kNarrowest) break;
    }
    return low;
  }

  /// A trial within a tenth of the bracket from an end is moved inwards, if it is on the end or
  /// the last one was as near.
  double next_trial(const LinePoint& low, const LinePoint& high) {
    const auto [least, most] = std::minmax(low.t, high.t);
    const double t = cubic_minimum(low, high, least, most);
    const double margin = 0.1 * (most - least);
    const bool is_near = std::min(most - t, t - least) < margin;
    const bool must_move = is_near && (was_near_ || t >= most || t <= least);
    was_near_ = is_near && !must_move;
    if (!must_move) return t;
    return most - t < t - least ? most - margin : least + margin;
  }

  FunctionRef<LinePoint(double)> evaluate_;
  const LinePoint& start_;
  double reach_;
  int trials_ = 0;
  bool was_near_ = false;
};

}  // namespace

LinePoint strong_wolfe(FunctionRef<LinePoint(double)> evaluate, const LinePoint& start,
                       double first_t, double reach) {
  return WolfeSearch(evaluate, start, reach).expand(first_t);
}

}  // namespace accrue::detail
