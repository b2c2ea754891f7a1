#include "runtime/train/gradients.h"

#include "kernels/families/lists.h"

namespace accrue::detail {

double Gradients::norm(double p) const {
  SmallVector<Tensor, 4> parts;
  if (p > 0) {
    for_each_device([&](Device device, std::span<const Operand> list) {
      const Operand result = operand(parts.emplace_back(allocate(op_, {}, kFloat64, device)));
      launch(op_, Op::ListNorm, {{&result, 1}, list, kernel::ListNormParams{.p = p}});
    });
  } else {
    // Here the zeros that a sparse gradient leaves out matter.
    for_each([&](const Tensor& gradient) {
      if (gradient.numel() > 0) parts.push_back(gradient.to_dense().to(kFloat64).norm(p));
    });
  }
  if (parts.empty()) return 0;
  if (parts.size() == 1) return parts[0].item<double>();
  for (Tensor& part : parts) part = part.cpu();
  return stack(parts).norm(p).item<double>();
}

bool Gradients::are_finite() const {
  SmallVector<Tensor, 4> flags;
  for_each_device([&](Device device, std::span<const Operand> list) {
    const Operand result = operand(flags.emplace_back(allocate(op_, {}, kBool, device)));
    launch(op_, Op::NonFinite, {{&result, 1}, list});
  });
  bool finite = true;
  for (const Tensor& flag : flags) finite &= !flag.item<bool>();
  return finite;
}

void Gradients::scale(double factor) {
  begin_write();
  for_each_device([&](Device /*device*/, std::span<const Operand> list) {
    const Operand constant = operand(Scalar(factor));
    launch(op_, Op::Scale, {list, {&constant, 1}});
  });
}

}  // namespace accrue::detail
