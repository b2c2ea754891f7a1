#include "tests/train/random_model.h"

#include <cmath>

namespace accrue::test {

RandomModel::RandomModel(int seed, ScalarType type, Device device, bool is_large)
    : random_(seed),
      options_(dtype(type).device(device)),
      length_(is_large ? draw(17, 70) : draw(1, 9)),
      width_(2 * (is_large ? draw(49, 140) : draw(1, 12))),
      is_fused_(draw(0, 1) == 1),
      is_sparse_(draw(0, 3) == 0) {
  manual_seed(seed);
  const std::int64_t count = draw(3, 9), vocabulary = draw(5, is_large ? 2500 : 200);
  ids_ = randint(vocabulary, {count, length_}, kInt64).to(device);
  // Some labels are ignored, and all those of one sample.
  Tensor labels = randint(-vocabulary / 4, vocabulary, {count, length_}, kInt64);
  labels[0][0].fill_(1);
  labels[draw(1, count - 1)].fill_(-1);
  counts_ = (labels >= 0).sum(1);
  labels_ = where(labels < 0, -100, labels).to(device);

  table_ = parameter({vocabulary, width_});
  head_ = draw(0, 1) == 0 ? table_ : parameter({vocabulary, width_});
  for (std::int64_t i = draw(2, 5); i > 0; --i) layers_.push_back(any_layer());
  if (draw(0, 2) == 0) layers_.push_back(layers_.front());
}

std::int64_t RandomModel::draw(std::int64_t least, std::int64_t most) {
  return least + static_cast<std::int64_t>(random_() % (most - least + 1));
}

Tensor RandomModel::parameter(IntArrayRef sizes, std::optional<ScalarType> type) {
  const double deviation = sizes.size() == 2 ? 1 / std::sqrt(sizes[1]) : 0.3;
  const Tensor values =
      (randn(sizes) * deviation).to(options_.dtype(type.value_or(options_.dtype())));
  const bool is_frozen = !parameters_.empty() && draw(0, 7) == 0;
  return parameters_.emplace_back(values.requires_grad_(!is_frozen));
}

RandomModel::Layer RandomModel::projection(std::int64_t in, std::int64_t out) {
  const Tensor bias = draw(0, 2) > 0 ? parameter({out}) : Tensor();
  switch (draw(0, 3)) {
    case 0:
      return [bias, w = parameter({in, out})](const Tensor& x) { return linear(x, w.t(), bias); };
    case 1:
      return [w = parameter({out, in}, kFloat32)](const Tensor& x) {
        return matmul(x, w.to(x.dtype()).permute({1, 0}));
      };
    default:
      return [bias, w = parameter({out, in})](const Tensor& x) { return linear(x, w, bias); };
  }
}

RandomModel::Layer RandomModel::broadcast_layer() {
  const std::int64_t n = length_, d = width_;
  switch (draw(0, 11)) {
    case 0: return [p = parameter({d})](const Tensor& x) { return x * p + x; };
    case 1: return [p = parameter({1, n, d})](const Tensor& x) { return x + p; };
    case 2: return [p = parameter({n, 1})](const Tensor& x) { return x - x * p; };
    case 3: return [p = parameter({})](const Tensor& x) { return x * p.exp() + p; };
    case 4:
      return
          [p = parameter({1, n + 3, d})](const Tensor& x) { return x + p.slice(1, 0, x.size(1)); };
    case 5: return [p = parameter({d})](const Tensor& x) { return rms_norm(x, p.sizes(), p + 1); };
    case 6:
      return [p = parameter({1, 1, d})](const Tensor& x) {
        return cat({p.expand({x.size(0), -1, -1}), x}, 1).slice(1, 0, x.size(1)) + x;
      };
    case 7: return [p = parameter({n, n})](const Tensor& x) { return x + matmul(p, x); };
    case 8:
      return [p = parameter({n, d}), layer = projection(d, d)](const Tensor& x) {
        const Tensor shared = layer(p).tanh();
        return (x + shared) * shared.sigmoid();
      };
    case 9:
      return [keys = parameter({1, 1, d, 3}), bias = parameter({1}),
              u = parameter({d})](const Tensor& x) {
        const Tensor scores = matmul(x.unsqueeze(1), keys).sum({1, 3}).unsqueeze(2);
        return x + scores.tanh() * (matmul(x.select(1, 0), u) + bias).view({-1, 1, 1});
      };
    case 10:
      return [gate = projection(d, d)](const Tensor& x) {
        const Tensor first = x.select(1, 0), packed = first.contiguous();
        return x + (gate(packed).sigmoid() * packed + first).unsqueeze(1);
      };
    default:
      return [p = parameter({n + 2, d})](const Tensor& x) {
        return x + embedding(p, arange(x.size(1), x.options().dtype(kInt64)));
      };
  }
}

RandomModel::Layer RandomModel::attention_layer() {
  const Tensor mask = draw(0, 2) == 0 ? parameter({2, length_, length_}) : Tensor();
  return [mask, in = projection(width_, 3 * width_),
          out = projection(width_, width_)](const Tensor& x) {
    const std::vector<Tensor> parts =
        in(x).view({x.size(0), x.size(1), 6, -1}).transpose(1, 2).chunk(3, 1);
    const Tensor mixed = scaled_dot_product_attention(parts[0], parts[1], parts[2], mask, 0, true);
    return x + out(mixed.transpose(1, 2).reshape(x.sizes()));
  };
}

RandomModel::Layer RandomModel::convolution_layer() {
  const std::int64_t groups = draw(1, 2), inner = groups * draw(1, 20), stride = draw(1, 2);
  const Tensor down = parameter({inner, width_ / groups, 3}), bias = parameter({inner});
  const Tensor up = draw(0, 1) == 0 ? down : parameter(down.sizes());
  return [=, is_computed = draw(0, 2) == 0](const Tensor& x) {
    const Tensor hidden =
        conv1d(x.transpose(1, 2), is_computed ? down.sin() : down, bias, stride, 1, 1, groups)
            .tanh();
    const std::int64_t rest = (x.size(1) - 1) % stride;
    return x + conv_transpose1d(hidden, up, {}, stride, 1, rest, groups).transpose(1, 2) / 4;
  };
}

RandomModel::Layer RandomModel::any_layer() {
  const std::int64_t d = width_, inner = draw(1, 2 * d);
  switch (draw(0, 9)) {
    case 0: return attention_layer();
    case 1:
      return [up = projection(d, inner), down = projection(inner, d)](const Tensor& x) {
        return x + down(gelu(up(x)));
      };
    case 2:
      return [w = parameter({d}), b = parameter({d})](const Tensor& x) {
        return x + layer_norm(x, w.sizes(), w, b);
      };
    case 3: return [w = parameter({d})](const Tensor& x) { return x + rms_norm(x, w.sizes(), w); };
    case 4:
      return [w = parameter({d})](const Tensor& x) {
        return x +
               x.mean(1, true) * matmul(x, w).sigmoid().unsqueeze(2) / (x.norm(2, {2}, true) + 1);
      };
    case 5:
      return [layer = any_layer()](const Tensor& x) { return autograd::checkpoint(layer, x); };
    case 6: return convolution_layer();
    default: return broadcast_layer();
  }
}

SummedLoss RandomModel::loss(std::int64_t first, std::int64_t count) const {
  const Tensor labels = labels_.narrow(0, first, count);
  Tensor x = embedding(table_, ids_.narrow(0, first, count), /*padding_idx=*/2, false, is_sparse_);
  for (const Layer& layer : layers_) x = layer(x);
  return {is_fused_ ? linear_cross_entropy(x, head_, labels, Reduction::Sum)
                    : cross_entropy_loss(linear(x, head_).flatten(0, 1), labels.flatten(), {},
                                         Reduction::Sum),
          counts_.narrow(0, first, count).sum().item<std::int64_t>()};
}

std::string RandomModel::gradient_bits() const {
  std::string all;
  for (const Tensor& each : parameters_) {
    if (!each.grad().defined()) continue;
    const Tensor values = each.grad().to_dense().cpu().clone().contiguous();
    all.append(static_cast<const char*>(values.data_ptr()), values.nbytes());
  }
  return all;
}

}  // namespace accrue::test
