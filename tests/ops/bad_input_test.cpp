// Bad input gives an Error that names the operation and the values, and harms nothing.
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

constexpr std::int64_t kVast = std::int64_t{1} << 40;

class BadInput : public DeviceTest {
 protected:
  /// The operands are as they were, and a step through them works.
  void TearDown() override {
    EXPECT_THAT(x, Holds({{1, 2, 3}, {4, 5, 6}}));
    EXPECT_THAT(w, Holds({{1, 0, 0}, {0, 1, 0}}));
    EXPECT_THAT(labels, Holds({1, 0}));
    EXPECT_EQ(x._version() + w._version() + labels._version(), versions);
    w.mutable_grad().reset();
    nll_loss(linear(x, w), labels).backward();
    EXPECT_THAT(w.grad() * -2, Holds({{4, 5, 6}, {1, 2, 3}}));
    DeviceTest::TearDown();
  }

  /// A device with a queue reports a bad index at the next wait.
  static void finish(const Tensor& result) { synchronize(result.device()); }

  const Tensor x = constant({{1, 2, 3}, {4, 5, 6}});
  const Tensor w = leaf({{1, 0, 0}, {0, 1, 0}});
  const Tensor labels = indices({1, 0});
  const std::int64_t versions = x._version() + w._version() + labels._version();
};

TEST_F(BadInput, ShapesThatDoNotBroadcast) {
  const Tensor other = x.t();
  EXPECT_ERROR(x + other, "add", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(w / other, "div", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(x.gt(other), "gt", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(where(other > 0, x, x), "where", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(mse_loss(w, other), "mse_loss", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(allclose(x, other), "allclose", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(x.copy_(other.clone()), "copy_", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(x[0].add_(w.detach()), "add_", "[3]", "[2, 3]");
  EXPECT_ERROR(x.fill_(labels), "fill_", "[2]");
  EXPECT_ERROR(x.sum_to_size({2}), "sum_to_size", "[2, 3]", "[2]");
}

TEST_F(BadInput, ShapesOfProducts) {
  EXPECT_ERROR(mm(x, w), "mm", "[2, 3]");
  EXPECT_ERROR(mm(x, w[0]), "mm", "[3]");
  EXPECT_ERROR(matmul(x, x.t()[0]), "matmul", "[2, 3]", "[2]");
  EXPECT_ERROR(matmul(x[0][0], x), "matmul", "[]");
  EXPECT_ERROR(matmul(x.expand({4, 2, 3}), x.t().expand({5, 3, 2})), "matmul", "4", "5");
  EXPECT_ERROR(linear(x.t(), w), "linear", "[3, 2]", "[2, 3]");
  EXPECT_ERROR(linear(x, w, x[0]), "linear", "[3]");
  EXPECT_ERROR(embedding(x[0], labels), "embedding", "[3]");
  EXPECT_ERROR(x.index_select(0, labels.view({1, 2})), "index_select", "[1, 2]");
}

TEST_F(BadInput, ShapesOfViews) {
  EXPECT_ERROR(x.view({4}), "view", "[4]", "[2, 3]");
  EXPECT_ERROR(x.reshape({-1, 4}), "reshape", "[-1, 4]");
  EXPECT_ERROR(x.reshape({-1, -1}), "reshape", "[-1, -1]");
  EXPECT_ERROR(x.reshape({-2, -3}), "reshape", "[-2, -3]");
  EXPECT_ERROR(x.narrow(0, 0, 0).view({0, -1}), "view", "[0, -1]");
  EXPECT_ERROR(x.t().view({6}), "view", "[6]", "reshape");
  EXPECT_ERROR(x.expand({4, 3}), "expand", "[2, 3]", "[4, 3]");
  EXPECT_ERROR(x.expand({3}), "expand", "[2, 3]", "[3]");
  EXPECT_ERROR(x.expand({-1, 2, 3}), "expand", "[-1, 2, 3]");
  EXPECT_ERROR(x.permute({0, -2}), "permute", "[0, -2]");
  EXPECT_ERROR(x.permute({0}), "permute", "[0]");
  EXPECT_ERROR(x.unsqueeze(0).t(), "t:", "[1, 2, 3]");
  EXPECT_ERROR(x.flatten(1, 0), "flatten", "1", "0");
  EXPECT_ERROR(x.slice(0, 0, 2, -1), "slice", "-1");
  EXPECT_ERROR(x.narrow(1, 2, 2), "narrow", "2", "3");
  EXPECT_ERROR(x.narrow(1, 1, INT64_MAX), "narrow", "9223372036854775807");
  EXPECT_ERROR(x.split({1, 1}, 1), "split", "[1, 1]", "3");
  EXPECT_ERROR(x.split({4, -1}, 1), "split", "[4, -1]");
  EXPECT_ERROR(x.split(0), "split", "0");
  EXPECT_ERROR(x.chunk(0), "chunk", "0");
  EXPECT_ERROR(x.item(), "item", "[2, 3]");
}

TEST_F(BadInput, ShapesOfJoinsLayersAndLosses) {
  EXPECT_ERROR(cat({x, w, x.t()}), "cat", "tensor 2", "[3, 2]", "[2, 3]");
  EXPECT_ERROR(cat({x, x[0]}), "cat", "[3]", "[2, 3]");
  EXPECT_ERROR(cat({x[0][0], x[0][0]}), "cat", "tensor 0", "stack");
  EXPECT_ERROR(cat(std::vector<Tensor>()), "cat", "no tensors");
  EXPECT_ERROR(stack({x, x.t()}), "stack", "[3, 2]", "[2, 3]");
  EXPECT_ERROR(tensor({{1, 2}, {3}}), "tensor", "[1]", "[2]");
  EXPECT_ERROR(layer_norm(x, {2}), "layer_norm", "[2, 3]", "[2]");
  EXPECT_ERROR(layer_norm(x, {}), "layer_norm", "[]");
  EXPECT_ERROR(layer_norm(x, {3}, w), "layer_norm", "weight", "[2, 3]", "[3]");
  EXPECT_ERROR(cross_entropy_loss(x.t(), labels), "cross_entropy", "[3, 2]", "[2]");
  EXPECT_ERROR(cross_entropy_loss(x, labels.view({2, 1})), "cross_entropy", "[2, 3]", "[2, 1]");
  EXPECT_ERROR(nll_loss(x.unsqueeze(2), labels), "nll_loss", "[2, 3, 1]");
  EXPECT_ERROR(nll_loss(x, labels, x.t()[0]), "nll_loss", "weight", "[2]", "[2, 3]");
  EXPECT_ERROR(scaled_dot_product_attention(x, x.t(), x.t()), "attention", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x.t()), "attention", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x, x), "attention", "[2, 3]", "[2, 2]");
  const Tensor two = x.expand({2, 2, 3}), four = x.expand({4, 2, 3});
  EXPECT_ERROR(scaled_dot_product_attention(four, two, two), "attention", "[4]", "[2]");
  EXPECT_ERROR(scaled_dot_product_attention(two, four, four, {}, 0, false, {}, true), "attention",
               "2 heads", "4 heads");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x, {}, 0, false, {}, true), "3 dimensions");
  EXPECT_ERROR(rms_norm(x, {2}), "rms_norm", "[2, 3]", "[2]");
  EXPECT_ERROR(swiglu(x, x.t()), "swiglu", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(rotary_embedding(x, x, x), "rotary_embedding", "[2, 3]", "even");
  EXPECT_ERROR(rotary_embedding(x.t(), x.t(), x.t()), "rotary_embedding", "cos", "[3, 1]");
  EXPECT_ERROR(linear_cross_entropy(x, x.t(), labels), "linear_cross_entropy", "[2, 3]", "[3, 2]");
  EXPECT_ERROR(linear_cross_entropy(x.t(), x.t(), labels), "linear_cross_entropy", "[3, 2]", "[2]");
}

TEST_F(BadInput, DimensionsOutOfRangeOrRepeated) {
  EXPECT_ERROR(x.size(2), "size", "2", "[-2, 1]");
  EXPECT_ERROR(x[0][0].size(0), "size", "0");
  EXPECT_ERROR(x.transpose(0, -3), "transpose", "-3");
  EXPECT_ERROR(x.unsqueeze(3), "unsqueeze", "3", "[-3, 2]");
  EXPECT_ERROR(x.squeeze(2), "squeeze", "2");
  EXPECT_ERROR(x[0][0][0], "select", "[]");
  EXPECT_ERROR(x.sum(5), "sum", "5");
  EXPECT_ERROR(x.mean({1, -1}), "mean", "[1, -1]");
  EXPECT_ERROR(x.norm(2, {0, 0}), "norm", "[0, 0]");
  EXPECT_ERROR(x.argmax(2), "argmax", "2");
  EXPECT_ERROR(x.log_softmax(2), "log_softmax", "2");
  EXPECT_ERROR(cat({x, x}, 2), "cat", "2");
  EXPECT_ERROR(stack({x, x}, -4), "stack", "-4");
}

TEST_F(BadInput, ExtremesOfNothing) {
  const Tensor nothing = x.narrow(1, 0, 0);
  EXPECT_ERROR(nothing.max(), "max", "[2, 0]");
  EXPECT_ERROR(nothing.max(1), "max", "[2, 0]");
  EXPECT_ERROR(nothing.argmax(), "argmax", "[2, 0]");
  EXPECT_ERROR(nothing.norm(HUGE_VAL), "norm", "inf", "[2, 0]");
}

TEST_F(BadInput, Types) {
  const Tensor wide = x.to(kFloat64);
  const Tensor yes = x > 0;
  EXPECT_ERROR(matmul(wide, w.t()), "matmul", "float64", "float32");
  EXPECT_ERROR(linear(x, w, wide.t()[0]), "linear", "float64", "float32");
  EXPECT_ERROR(layer_norm(x, {3}, wide[0]), "layer_norm", "float64", "float32");
  EXPECT_ERROR(allclose(x, wide), "allclose", "float64", "float32");
  EXPECT_ERROR(scaled_dot_product_attention(x, wide, x), "attention", "float64", "float32");
  EXPECT_ERROR(x.data_ptr<double>(), "data_ptr", "float64", "float32");
  EXPECT_ERROR(labels.add_(0.5), "add_", "int64");
  EXPECT_ERROR(labels.div_(2), "div_", "int64");
  EXPECT_ERROR(labels.mul_(x.t()[0]), "mul_", "int64", "float32");
  EXPECT_ERROR(labels.add(labels, 0.5), "add", "0.5");
  EXPECT_ERROR(labels.pow(-1), "pow", "-1");
  EXPECT_ERROR(labels.mean(), "mean", "int64");
  EXPECT_ERROR(labels.norm(), "norm", "int64");
  EXPECT_ERROR(labels.softmax(0), "softmax", "int64");
  EXPECT_ERROR(gelu(labels), "gelu", "int64");
  EXPECT_ERROR(mse_loss(labels, labels), "mse_loss", "int64");
  EXPECT_ERROR(labels.requires_grad_(), "requires_grad", "int64");
  EXPECT_ERROR(arange(3, requires_grad()), "arange", "int64");
  EXPECT_ERROR(randn({2}, kInt64), "randn", "int64");
  EXPECT_ERROR(-yes, "neg", "bool");
  EXPECT_ERROR(yes - yes, "sub", "bool");
  EXPECT_ERROR(1 - yes, "sub", "bool");
  EXPECT_ERROR(x.sub_(yes), "sub_", "bool");
  EXPECT_ERROR(x.add(x, true), "add", "alpha", "bool");
  EXPECT_ERROR(yes.pow(yes), "pow", "bool");
  EXPECT_ERROR(where(yes, x.to(kUInt8), 300), "where", "300", "uint8");
  EXPECT_ERROR(yes.argmax(), "argmax", "bool");
  EXPECT_ERROR(where(x, x, x), "where", "float32");
  EXPECT_ERROR(embedding(w, x), "embedding", "float32");
  EXPECT_ERROR(x.index_select(0, x[0]), "index_select", "float32");
  EXPECT_ERROR(cross_entropy_loss(w, labels.to(kFloat32)), "cross_entropy", "float32", "int64");
}

TEST_F(BadInput, IndicesAndLabels) {
  EXPECT_ERROR(x[2], "select", "2");
  EXPECT_ERROR(x.select(1, -4), "select", "-4", "3");
  EXPECT_ERROR(finish(x.index_select(1, indices({0, 7}))), "index_select", "7", "3");
  EXPECT_ERROR(finish(embedding(w, indices({0, -5}))), "embedding", "-5", "2");
  EXPECT_ERROR(finish(embedding(w, indices({-1}))), "embedding", "-1");
  EXPECT_ERROR(finish(embedding(w, indices({kVast}))), "embedding", "1099511627776");
  EXPECT_ERROR(finish(nll_loss(w, indices({0, 3}))), "nll_loss", "3");
  EXPECT_ERROR(finish(cross_entropy_loss(w, indices({-7, 0}), x[0])), "cross_entropy", "-7", "3");
  EXPECT_ERROR(finish(cross_entropy_loss(w.narrow(1, 0, 0), labels)), "cross_entropy", "1");
  EXPECT_ERROR(finish(sparse_coo_tensor(indices({{0, 9}}), x, {4, 3}).to_dense()), "9", "4");
}

TEST_F(BadInput, SettingsOutOfRange) {
  EXPECT_ERROR(dropout(x, 1.5, true), "dropout", "1.5");
  EXPECT_ERROR(dropout(x, std::nan(""), false), "dropout", "nan");
  EXPECT_ERROR(gelu(x, "fast"), "gelu", "fast");
  EXPECT_ERROR(mse_loss(x, x, 7), "mse_loss", "7");
  EXPECT_ERROR(nll_loss(x, labels, w[0]), "nll_loss", "weight", "requires grad");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x, {}, 2), "attention", "dropout", "2");
  EXPECT_ERROR(linear_cross_entropy(x, x, labels, 7), "linear_cross_entropy", "7");
  EXPECT_ERROR(allclose(x, x, -1), "allclose", "-1");
  EXPECT_ERROR(arange(0, 5, 0), "arange", "0", "5");
  EXPECT_ERROR(arange(5, 2), "arange", "5", "2");
  EXPECT_ERROR(arange(HUGE_VAL), "arange", "inf");
  EXPECT_ERROR(randint(4, 4, {1}), "randint", "[4, 4)");
  EXPECT_ERROR(randint(300, {1}, kUInt8), "randint", "uint8", "299");
  EXPECT_ERROR(randperm(3000, kFloat16), "randperm", "float16", "2999");
  EXPECT_ERROR(tensor({300}, kUInt8), "tensor", "300", "uint8");
  EXPECT_ERROR(full({1}, 300, kUInt8), "full", "300", "uint8");
  EXPECT_ERROR(labels.fill_(std::nan("")), "fill_", "nan", "int64");
  EXPECT_ERROR(constant(1e10).item<int>(), "1e+10");
}

TEST_F(BadInput, SizesThatAreNegativeOrOverflow) {
  EXPECT_ERROR(zeros({2, -3}, options()), "zeros", "[2, -3]");
  EXPECT_ERROR(randperm(-1), "randperm", "-1");
  EXPECT_ERROR(empty_strided({2}, {-1}, options()), "empty_strided", "[-1]");
  EXPECT_ERROR(ones({kVast, kVast}, options()), "ones", "1099511627776");
  EXPECT_ERROR(empty({INT64_MAX / 2}, options()), "empty", "4611686018427387903");
  EXPECT_ERROR(empty_strided({3}, {INT64_MAX}, options()), "empty_strided", "9223372036854775807");
  EXPECT_ERROR(eye(kVast, options()), "eye", "1099511627776");
  EXPECT_ERROR(arange(0, 1e30, 1, options()), "arange", "1e+30");
  EXPECT_ERROR(x.expand({kVast, kVast, 2, 3}), "expand", "1099511627776");
  // The product wraps around to 6.
  EXPECT_ERROR(x.view({2, INT64_MAX / 2 + 2, INT64_MAX / 2 + 4}), "view", "4611686018427387905");
  const Tensor column = constant(1).expand({kVast, 1});
  EXPECT_ERROR(column * column.t(), "mul", "1099511627776");
  EXPECT_ERROR(mm(column, column.t()), "mm", "1099511627776");
  const Tensor longest = constant(true, kBool).expand({INT64_MAX});
  EXPECT_ERROR(cat({longest, longest}), "cat", "9223372036854775807");
}

TEST_F(BadInput, MoreThanSixteenDimensions) {
  const Tensor most = ones(std::vector<std::int64_t>(16, 1), options());
  EXPECT_ERROR(ones(std::vector<std::int64_t>(17, 1)), "ones", "17");
  EXPECT_ERROR(most.unsqueeze(0), "unsqueeze", "17");
  EXPECT_ERROR(stack({most}), "stack", "17");
  EXPECT_ERROR(embedding(x, most.to(kInt64)), "embedding", "17");
}

TEST_F(BadInput, RunningOutOfMemory) {
  const std::int64_t exbibyte = std::int64_t{1} << 60;
  EXPECT_ERROR(empty({exbibyte}, options(kUInt8)), "empty", "memory", "1152921504606846976");
  EXPECT_ERROR(w[0][0].expand({exbibyte / 4}).exp(), "exp", "memory", "1152921504606846976");
}

TEST_F(BadInput, ChangesInPlaceThatWouldSpoilAGradient) {
  EXPECT_ERROR(w.mul_(2), "mul_", "leaf");
  EXPECT_ERROR(w[0].zero_(), "zero_", "view", "leaf");
  EXPECT_ERROR(w.copy_(x), "copy_", "leaf");
  EXPECT_ERROR((w * 1).split(1)[0].relu_(), "relu_", "split");
  EXPECT_ERROR((w * 1).chunk(2)[1].add_(1), "add_", "chunk");
}

TEST_F(BadInput, ChangesInPlaceThatDependOnTheirOrder) {
  EXPECT_ERROR(x.expand({2, 2, 3}).add_(1), "add_", "[2, 2, 3]");
  EXPECT_ERROR(x.expand({2, 2, 3}).zero_(), "zero_", "[2, 2, 3]");
}

TEST_F(BadInput, SavedTensorThatChanged) {
  const Tensor factor = x.clone();
  const Tensor product = (w * factor).sum();
  factor[0].add_(1);
  EXPECT_ERROR(product.backward(), "MulBackward0", "[2, 3]", "version");

  const Tensor shares = w.softmax(1);
  EXPECT_ERROR(shares.mul_(2).sum().backward(), "SoftmaxBackward0", "version");

  const Tensor own_labels = labels.clone();
  const Tensor loss = cross_entropy_loss(w, own_labels);
  own_labels.fill_(99);
  EXPECT_ERROR(loss.backward(), "NllLossBackward0", "[2]", "version");
}

TEST_F(BadInput, SecondBackward) {
  const Tensor loss = cross_entropy_loss(w, labels);
  loss.backward();
  EXPECT_ERROR(loss.backward(), "NllLossBackward0", "retain_graph");
}

TEST_F(BadInput, HookThatThrows) {
  const Tensor logits = linear(x, w);
  logits.register_hook([](const Tensor&) { throw std::range_error("from the hook"); });
  EXPECT_THROW(cross_entropy_loss(logits, labels).backward(), std::range_error);
}

TEST_F(BadInput, SparseTensorWhereOnlyDenseWillDo) {
  const Tensor rows = sparse_coo_tensor(labels.view({1, 2}), x, {2, 3});
  EXPECT_ERROR(rows.exp(), "exp", "sparse");
  EXPECT_ERROR(rows.view({6}), "view", "sparse");
  EXPECT_ERROR(rows.softmax(0), "softmax", "sparse");
  EXPECT_ERROR(cat({x, rows}), "cat", "sparse");
  EXPECT_ERROR(rows.values(), "values", "coalesce");
  EXPECT_ERROR(x.coalesce(), "coalesce", "[2, 3]");
  EXPECT_ERROR(sparse_coo_tensor(labels.view({1, 2}), x, {2, 4}), "sparse_coo_tensor", "[2, 4]");
}

}  // namespace
}  // namespace accrue::test
