// Comparing the kernels on tensor cores with the portable ones, before a program relies on them.
#include <deque>
#include <vector>

#include "kernels/cuda/cuda.h"
#include "kernels/families/attention.h"
#include "kernels/families/head.h"
#include "kernels/families/lists.h"

namespace accrue::detail::kernel::cuda {
namespace {

class Trial {
 public:
  Trial(Context& context, const std::function<void(bool)>& choose)
      : context_(context), choose_(choose) {}

  // The sizes are ragged, and span more than one tile of keys or classes.

  bool passes_attention(ScalarType type, std::int64_t depth, double dropout) {
    const std::vector<std::int64_t> sizes = {1, 1, 72, depth};
    const Operand q = random(type, sizes), k = random(type, sizes), v = random(type, sizes);
    const Operand grad = random(type, sizes);
    const AttentionParams params{.scale = 0.1, .causal = true, .dropout = {{}, dropout}};
    return agree([&] {
      const Operand out = empty(type, sizes), saved = empty(kFloat32, {1, 1, 2, sizes[2]});
      const Operand dq = empty(type, sizes), dk = empty(type, sizes), dv = empty(type, sizes);
      call(Op::Attention, {out, saved}, {q, k, v, {}}, params);
      call(Op::AttentionGrad, {dq, dk, dv}, {q, k, v, {}, out, saved, grad}, params);
      return std::vector{out, dq, dk, dv};
    });
  }

  bool passes_head(ScalarType type) {
    constexpr std::int64_t kRows = 20, kClasses = 136, kFeatures = 72;
    const Operand x = random(type, {kRows, kFeatures}),
                  weight = random(type, {kClasses, kFeatures});
    const Operand grad = random(kFloat32, {kRows}), labels = empty(kInt64, {kRows});
    call(Op::RandomInt, {labels}, {}, RandomIntParams{{}, 0, kClasses});
    const LabelParams params{.classes = kClasses, .skip = -1};
    return agree([&] {
      const Operand out = empty(kFloat32, {kRows}), saved = empty(kFloat32, {kRows, 3});
      const Operand slopes = empty(type, {kRows, kClasses});
      call(Op::Head, {out, saved}, {x, weight, labels}, params);
      call(Op::HeadGrad, {slopes}, {x, weight, labels, saved, grad}, params);
      return std::vector{out, slopes};
    });
  }

 private:
  void call(Op op, std::initializer_list<Operand> writes, std::initializer_list<Operand> reads,
            const Params& params = {}) {
    run(op, {writes, reads, params}, context_);
  }

  Operand empty(ScalarType type, const std::vector<std::int64_t>& sizes) {
    std::vector<std::int64_t>& strides = geometry_.emplace_back(sizes.size());
    Operand x{.sizes = geometry_.emplace_back(sizes).data(),
              .strides = strides.data(),
              .count = 1,
              .rank = static_cast<std::int32_t>(sizes.size()),
              .dtype = type,
              .kind = Operand::Kind::Contiguous};
    for (std::size_t d = sizes.size(); d-- > 0; x.count *= sizes[d]) strides[d] = x.count;
    x.data = context_.scratch(x.count * elementSize(type));
    return x;
  }

  Operand random(ScalarType type, const std::vector<std::int64_t>& sizes) {
    const Operand x = empty(type, sizes);
    call(Op::Uniform, {x}, {}, RandomTicket{0, std::ssize(geometry_)});
    call(Op::Add, {x}, {constant_operand(-1), x, constant_operand(2)});
    return x;
  }

  double norm(const Operand& x) {
    const Operand result = empty(kFloat64, {1});
    call(Op::ListNorm, {result}, {x}, ListNormParams{});
    double value = 0;
    context_.check(
        cudaMemcpyAsync(&value, result.data, sizeof value, cudaMemcpyDeviceToHost, context_.stream),
        "cudaMemcpyAsync");
    context_.check(cudaStreamSynchronize(context_.stream), "cudaStreamSynchronize");
    return value;
  }

  /// Rounding leaves the two about 0.5% apart. A misplaced fragment leaves them unrelated.
  bool agree(const std::function<std::vector<Operand>()>& results) {
    choose_(true);
    const std::vector<Operand> fast = results();
    choose_(false);
    const std::vector<Operand> portable = results();
    for (std::size_t i = 0; i < fast.size(); ++i) {
      call(Op::Accumulate, {fast[i], {}}, {portable[i]}, AccumulateParams{-1});
      if (!(norm(fast[i]) <= 0.02 * norm(portable[i]))) return false;
    }
    return true;
  }

  Context& context_;
  const std::function<void(bool)>& choose_;
  std::deque<std::vector<std::int64_t>> geometry_;
};

}  // namespace

const char* try_tensor_cores(Context& context, const std::function<void(bool)>& choose) {
  Trial trial(context, choose);
  for (const ScalarType type : {kBFloat16, kFloat16}) {
    for (const std::int64_t depth : {64, 72}) {
      for (const double dropout : {0.0, 0.25}) {
        if (!trial.passes_attention(type, depth, dropout)) return "attention";
      }
    }
    if (!trial.passes_head(type)) return "linear_cross_entropy";
  }
  return nullptr;
}

}  // namespace accrue::detail::kernel::cuda
