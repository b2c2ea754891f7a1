// Attention and its gradients against plain f64 loops, on every kernel that multiplies blocks.
#include "kernels/families/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "tests/kernels/bfloat16_models.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

enum class MaskKind { None, Flags, Added, OneRow };

struct Shapes {
  std::int64_t queries, keys, depth = 8, width = 8;
  std::int64_t batch = 1, key_heads = 1, group = 1;
  bool causal = false;
  MaskKind mask = MaskKind::None;
  double dropout = 0;
  bool heads_inside = false;  // The layout that a transposed projection has.
  ScalarType type = kFloat32;
};

std::ostream& operator<<(std::ostream& out, const Shapes& t) {
  return out << toString(t.type) << ", " << t.batch << " x " << t.key_heads << " x " << t.group
             << " heads, " << t.queries << " queries, " << t.keys << " keys, depth " << t.depth
             << ", width " << t.width << ", causal " << t.causal << ", mask "
             << static_cast<int>(t.mask) << ", dropout " << t.dropout;
}

Array heads_array(const Shapes& t, std::int64_t heads, std::int64_t rows, std::int64_t columns) {
  if (!t.heads_inside) return {t.type, {t.batch, heads, rows, columns}};
  return {t.type,
          {t.batch, heads, rows, columns},
          {rows * heads * columns, columns, heads * columns, 1}};
}

/// The output, and the gradients of q, k and v.
std::vector<Array> result_arrays(const Shapes& t) {
  std::vector<Array> all;
  all.push_back(heads_array(t, t.key_heads * t.group, t.queries, t.width));
  all.push_back(heads_array(t, t.key_heads * t.group, t.queries, t.depth));
  all.push_back(heads_array(t, t.key_heads, t.keys, t.depth));
  all.push_back(heads_array(t, t.key_heads, t.keys, t.width));
  return all;
}

struct AttentionCall {
  explicit AttentionCall(const Shapes& shapes)
      : t(shapes),
        in(result_arrays(t)),
        scores{t.batch, t.key_heads * t.group, t.queries, t.keys},
        params{2 / std::sqrt(static_cast<double>(t.depth)), t.causal, {{5, 9}, t.dropout}} {
    for (unsigned i = 0; i < in.size(); ++i) in[i].randomize(i);
    if (t.mask == MaskKind::None) return;
    const std::int64_t row_stride = t.mask == MaskKind::OneRow ? 0 : t.keys;
    mask.emplace(t.mask == MaskKind::Added ? t.type : kBool, scores,
                 Sizes{t.queries * t.keys, 0, row_stride, 1});
    std::minstd_rand engine;
    for (std::int64_t i = 0; i < mask->count(); ++i) {
      // Some queries see nothing, and some whole tiles are hidden.
      const std::int64_t query = i / t.keys % t.queries;
      const bool hidden =
          engine() % 4 == 0 || (row_stride > 0 && (query == 2 || (query >= 64 && i % t.keys < 96)));
      const double added = hidden ? -kInf : static_cast<double>(engine() % 8) / 4;
      mask->set(i, t.mask == MaskKind::Added ? added : !hidden);
    }
  }

  double added_to(std::int64_t score) const {
    if (t.causal && score % t.keys > score / t.keys % t.queries) return -kInf;
    if (!mask) return 0;
    return t.mask == MaskKind::Added ? mask->get(score) : mask->get(score) != 0 ? 0 : -kInf;
  }

  Shapes t;
  std::vector<Array> in;  // The output's gradient, q, k and v.
  Sizes scores;
  AttentionParams params;
  std::optional<Array> mask;
};

class AttentionTest : public KernelTest {
 protected:
  static std::vector<Array> compute(const AttentionCall& call, unsigned wanted = 7) {
    const Shapes& t = call.t;
    std::vector<Array> out = result_arrays(t);
    const Array statistics(kFloat32, {t.batch, t.key_heads * t.group, 2, t.queries});
    std::vector<Operand> reads = {call.in[1], call.in[2], call.in[3],
                                  call.mask ? Operand(*call.mask) : Operand()};
    run(Op::Attention, {out[0], statistics}, reads, call.params);
    reads.insert(reads.end(), {out[0], statistics, call.in[0]});
    const auto gradient = [&](int i) { return wanted >> i & 1 ? Operand(out[1 + i]) : Operand(); };
    run(Op::AttentionGrad, {gradient(0), gradient(1), gradient(2)}, reads, call.params);
    return out;
  }

  static std::vector<std::vector<double>> by_definition(const AttentionCall& call) {
    const Shapes& t = call.t;
    const Array kept_array(kFloat64, call.scores);
    run(Op::DropoutMask, {kept_array}, {}, call.params.dropout);
    const std::vector<double> kept = kept_array.values(), grad = call.in[0].values(),
                              q = call.in[1].values(), k = call.in[2].values(),
                              v = call.in[3].values();
    std::vector<double> o(grad.size()), dq(q.size()), dk(k.size()), dv(v.size());
    std::vector<double> p(t.keys), dp(t.keys);
    for (std::int64_t row = 0; row < kept_array.count() / t.keys; ++row) {
      const std::int64_t first_key = row / t.queries / t.group * t.keys;
      double total = 0;
      for (std::int64_t j = 0; j < t.keys; ++j) {
        const double* query = &q[row * t.depth];
        const double dot =
            std::inner_product(query, query + t.depth, &k[(first_key + j) * t.depth], 0.0);
        total += p[j] = std::exp(dot * call.params.scale + call.added_to(row * t.keys + j));
      }
      double mean = 0;
      for (std::int64_t j = 0; j < t.keys && total > 0; ++j) {
        p[j] /= total;
        dp[j] = 0;
        const double factor = kept[row * t.keys + j];
        for (std::int64_t d = 0, at = (first_key + j) * t.width; d < t.width; ++d, ++at) {
          o[row * t.width + d] += p[j] * factor * v[at];
          dv[at] += p[j] * factor * grad[row * t.width + d];
          dp[j] += factor * grad[row * t.width + d] * v[at];
        }
        mean += p[j] * dp[j];
      }
      for (std::int64_t j = 0; j < t.keys && total > 0; ++j) {
        const double slope = p[j] * (dp[j] - mean) * call.params.scale;
        for (std::int64_t d = 0, at = (first_key + j) * t.depth; d < t.depth; ++d, ++at) {
          dq[row * t.depth + d] += slope * k[at];
          dk[at] += slope * q[row * t.depth + d];
        }
      }
    }
    return {o, dq, dk, dv};
  }

  static void check(const Shapes& t) {
    const AttentionCall call(t);
    const std::vector<std::vector<double>> expected = by_definition(call);
    for (const BlockKernel* kernel : every_bfloat16_kernel()) {
      if (kernel && t.type != kBFloat16) break;
      const UseKernel use(kernel);
      const std::vector<Array> actual = compute(call);
      for (std::size_t r = 0; r < actual.size(); ++r) {
        // A key's gradient gathers a rounding error from each query that attends to it.
        double size = std::sqrt(1 + static_cast<double>(r < 2 ? 0 : t.queries / t.keys));
        for (const double each : expected[r]) size = std::max(size, std::abs(each));
        const double tolerance = size * (t.type == kFloat32 ? 4e-6 : 2 * epsilon(t.type));
        for (std::int64_t i = 0; i < actual[r].count(); ++i) {
          ASSERT_TRUE(near(actual[r].get(i), expected[r][i], tolerance))
              << "element " << i << " of result " << r << " of " << t;
        }
      }
    }
  }
};
ACCRUE_TEST_EVERY_TARGET(AttentionTest);

TEST_P(AttentionTest, MatchesItsDefinitionOnRandomCases) {
  std::mt19937 engine(3);
  const auto below = [&](int limit) { return static_cast<int>(engine() % limit); };
  const auto size = [&](int most) { return 1 + below(std::array{2, 20, most}[below(3)]); };
  for (int i = 0; i < 40 && !HasFailure(); ++i) {
    check({size(140), size(200), size(40), size(40), 1 + below(2), 1 + below(2), 1 + below(2),
           below(2) == 0, MaskKind(below(4)), below(3) == 0 ? 0.25 : 0, below(2) == 0,
           std::array{kFloat32, kBFloat16, kFloat16, kBFloat16}[below(4)]});
  }
}

TEST_P(AttentionTest, CrossesTilesAndChunks) {
  for (const ScalarType type : {kFloat32, kBFloat16}) {
    check({.queries = 530, .keys = 100, .depth = 3, .width = 2, .causal = true, .type = type});
    check({.queries = 70, .keys = 300, .depth = 2, .width = 3, .causal = true, .type = type});
    check({.queries = 130, .keys = 193, .mask = MaskKind::Flags, .dropout = 0.5, .type = type});
    check({.queries = 66, .keys = 9, .depth = 300, .width = 130, .group = 2, .type = type});
    check({.queries = 5, .keys = 7, .dropout = 1, .type = type});
  }
}

TEST_P(AttentionTest, GivesTheSameBitsAtAnyThreadCountAndForAnyChoiceOfGradients) {
  for (const ScalarType type : {kFloat32, kBFloat16}) {
    const UseKernel use(cpu::gemm::bfloat16_kernel() ? cpu::gemm::bfloat16_kernel()
                                                     : &kAvx512Model);
    const AttentionCall call({.queries = type == kFloat32 ? 600 : 290,
                              .keys = 300,
                              .key_heads = type == kFloat32 ? 3 : 1,
                              .group = 2,
                              .causal = true,
                              .type = type});
    const Threads one(1);
    const std::vector<Array> alone = compute(call);
    for (const auto& [count, wanted] : {std::pair(2, 7U), {7, 7}, {2, 1}, {3, 2}, {1, 4}}) {
      const Threads threads(count);
      const std::vector<Array> shared = compute(call, wanted);
      for (int r = 0; r < 4; ++r) {
        if (r > 0 && (wanted >> (r - 1) & 1) == 0) continue;
        EXPECT_TRUE(shared[r].bytes() == alone[r].bytes()) << count << " threads, result " << r;
      }
    }
  }
}

TEST_P(AttentionTest, ExtremeScoresPickOneKeyAndNanStaysInItsQuery) {
  for (const BlockKernel* kernel : every_bfloat16_kernel()) {
    const UseKernel use(kernel);
    AttentionCall call({.queries = 3, .keys = 100, .depth = 1, .width = 1, .type = kBFloat16});
    call.in[1].assign({1e30, -1e30, kNan});
    for (int j = 0; j < 100; ++j) {
      call.in[2].set(j, j - 50);
      call.in[3].set(j, j + 1);
    }
    const std::vector<Array> out = compute(call);
    EXPECT_EQ(out[0].get(0), 100);
    EXPECT_EQ(out[0].get(1), 1);
    EXPECT_TRUE(std::isnan(out[0].get(2)));
    EXPECT_EQ(out[1].get(0), 0);
    EXPECT_TRUE(std::isnan(out[1].get(2)));
  }
}

}  // namespace
}  // namespace accrue::detail::kernel::test
