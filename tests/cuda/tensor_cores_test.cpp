// Attention and the fused head in half precision, beside float64 on the CPU. On a card without
// tensor cores, the same tests try the kernels that stand in for them.
#include "tests/cuda/support.h"

namespace {

class HalfKernels : public CudaTest {
 protected:
  using Function = std::function<Tensor(const variable_list&)>;

  /// The result and each gradient must be within a few roundings of the type, by their norms.
  static void expect_as_in_float64(const variable_list& inputs, const Function& function) {
    const ScalarType type = inputs[0].dtype();
    const auto run = [&](Device where, ScalarType wanted) {
      variable_list moved, leaves;
      for (const Tensor& each : inputs) {
        const bool converts =
            each.is_floating_point() && (wanted == kFloat64 || each.dtype() == type);
        moved.push_back(each.detach().to(where, converts ? wanted : each.dtype()));
        if (each.requires_grad()) leaves.push_back(moved.back().requires_grad_());
      }
      manual_seed(1);
      variable_list all = {function(moved)};
      const Tensor seed = randn(all[0].sizes()).to(type).to(all[0].options());
      for (const Tensor& grad : autograd::grad(all, leaves, {seed})) all.push_back(grad);
      return all;
    };
    const variable_list right = run(kCPU, kFloat64), found = run(device(), type);
    const double rounding = type == kFloat16 ? 0x1p-11 : 0x1p-8;
    for (std::size_t i = 0; i < right.size(); ++i) {
      const double error = (found[i].cpu().to(kFloat64) - right[i]).norm().item<double>();
      EXPECT_LE(error, 1.5 * rounding * right[i].norm().item<double>()) << "result " << i;
    }
  }

  static Tensor values(IntArrayRef sizes, ScalarType type) {
    return randn(sizes).to(type).requires_grad_();
  }
};

TEST_F(HalfKernels, AttentionAtEveryKindOfEdge) {
  struct Case {
    std::int64_t batch, heads, key_heads, queries, keys, depth, width;
    bool causal;
    double dropout;
  };
  const Case cases[] = {{1, 1, 1, 200, 200, 64, 64, true, 0},  {2, 4, 2, 17, 70, 64, 64, false, 0},
                        {1, 2, 1, 70, 33, 128, 128, true, 0},  {1, 1, 1, 20, 150, 40, 8, true, 0},
                        {2, 1, 1, 66, 67, 16, 72, false, 0.3}, {1, 2, 1, 131, 131, 8, 8, true, 0.5},
                        {1, 1, 1, 1, 5, 8, 8, false, 0},       {1, 1, 1, 9, 9, 136, 12, true, 0}};
  for (const ScalarType type : {kBFloat16, kFloat16}) {
    for (const Case& c : cases) {
      SCOPED_TRACE(text_of(type) + ", " + std::to_string(c.queries) + " queries");
      expect_as_in_float64({values({c.batch, c.heads, c.queries, c.depth}, type),
                            values({c.batch, c.key_heads, c.keys, c.depth}, type),
                            values({c.batch, c.key_heads, c.keys, c.width}, type)},
                           [&](const variable_list& v) {
                             return scaled_dot_product_attention(v[0], v[1], v[2], {}, c.dropout,
                                                                 c.causal, {}, true);
                           });
    }
  }
}

TEST_F(HalfKernels, AttentionWithMasksOfEachType) {
  for (const ScalarType type : {kBFloat16, kFloat16}) {
    const Tensor seen = rand({2, 1, 35, 70}) < 0.7;
    seen[0][0][3].zero_();  // A query that sees no key.
    const Tensor padding = where(arange(70) < 50, 0, -3e38).to(kFloat32);
    for (const Tensor& mask : {seen, padding, randn({70, 35}).to(type).t()}) {
      expect_as_in_float64({values({2, 2, 35, 16}, type), values({2, 2, 70, 16}, type),
                            values({2, 2, 70, 16}, type), mask},
                           [](const variable_list& v) {
                             return scaled_dot_product_attention(v[0], v[1], v[2], v[3]);
                           });
    }
  }
}

TEST_F(HalfKernels, AttentionOfAFusedProjectionAndOfSomeOperands) {
  expect_as_in_float64({values({2, 40, 6, 16}, kBFloat16)}, [](const variable_list& v) {
    const variable_list parts = (v[0] * 1).chunk(3, 2);
    return scaled_dot_product_attention(parts[0].transpose(1, 2), parts[1].transpose(1, 2),
                                        parts[2].transpose(1, 2), {}, 0, true);
  });
  for (const int trained : {0, 1, 2}) {
    variable_list inputs;
    for (int i = 0; i < 3; ++i) {
      inputs.push_back(values({1, 1, 20, 8}, kBFloat16).requires_grad_(i == trained));
    }
    expect_as_in_float64(inputs, [](const variable_list& v) {
      return scaled_dot_product_attention(v[0], v[1], v[2]);
    });
  }
}

TEST_F(HalfKernels, HeadWithRaggedSizesAndIgnoredLabels) {
  const Sizes shapes[] = {{140, 301, 72}, {3, 2100, 8}, {5, 7, 12}};
  for (const ScalarType type : {kBFloat16, kFloat16}) {
    for (const Sizes& sizes : shapes) {
      const Tensor labels = randint(sizes[1], {sizes[0]}, kInt64);
      labels[0] = -100;
      labels[1] = sizes[1] - 1;
      expect_as_in_float64(
          {values({sizes[0], sizes[2]}, type), values({sizes[1], sizes[2]}, type), labels},
          [](const variable_list& v) {
            return linear_cross_entropy(v[0], v[1], v[2], Reduction::None);
          });
    }
  }
  const Tensor x = ones({2, 8}, options(kBFloat16));
  EXPECT_ERROR(linear_cross_entropy(x, x, indices({0, 2})).cpu(), "index 2 is out of range");
}

TEST_F(HalfKernels, TensorCoresPassTheirTrialAndNeedFewLaunches) {
  const auto launches = standin_function<long()>("standin_launches");
  const Warnings warnings;
  const Tensor x = on_device(values({2, 3, 40, 64}, kBFloat16));
  const auto gradient = [&] {
    const Tensor y = scaled_dot_product_attention(x, x.detach(), x.detach(), {}, 0, true);
    return autograd::grad({y}, {x}, {x.detach()})[0];
  };
  const Tensor first = gradient();
  const long before = launches ? launches() : 0;
  const Tensor second = gradient();
  if (launches && cuda::get_device_capability(device().index()) >= Capability(8, 0)) {
    EXPECT_EQ(launches() - before, 2);
  }
  EXPECT_TRUE(second.equal(first));
  EXPECT_THAT(warnings.messages(), IsEmpty());
}

TEST_F(HalfKernels, FailedTrialIsAWarning) {
  if (!std::getenv("STANDIN_WRONG_MMA")) GTEST_SKIP() << "it needs a stand-in that miscalculates";
  const Warnings warnings;
  const Tensor x = ones({1, 1, 8, 8}, options(kBFloat16));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(scaled_dot_product_attention(x, x, x), IsAll(1));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("attention on the tensor cores")));
}

}  // namespace
