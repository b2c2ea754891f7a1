// The paths that only larger tensors take, and the types that the common tests leave out. The
// CPU's kernels, which share no loop with these, are the reference.
#include "tests/cuda/support.h"

namespace {

class CudaKernels : public CudaTest {
 protected:
  using Function = std::function<Tensor(const variable_list&)>;

  /// Compares the result, and its gradient for each floating input.
  static void expect_as_on_cpu(const variable_list& inputs, const Function& function,
                               double tolerance = 0) {
    const auto run = [&](Device where) {
      variable_list moved, leaves;
      for (const Tensor& each : inputs) {
        moved.push_back(each.to(where).detach().requires_grad_(each.is_floating_point()));
        if (each.is_floating_point()) leaves.push_back(moved.back());
      }
      manual_seed(1);
      const Tensor result = function(moved);
      variable_list all = {result};
      if (!result.requires_grad()) return all;
      const Tensor seed = digits(result.sizes()).to(result.options());
      for (const Tensor& grad : autograd::grad({result}, leaves, {seed})) all.push_back(grad);
      return all;
    };
    const variable_list expected = run(kCPU), found = run(device());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_THAT(found[i], IsCloseTo(expected[i], tolerance)) << "result " << i;
    }
  }

  static double tolerance_of(ScalarType type) { return type == kFloat64 ? 1e-12 : 2e-5; }
};

TEST_F(CudaKernels, ReductionsOfSeveralPasses) {
  const Sizes shapes[] = {{1, 20'000}, {3, 700}, {200, 40}, {4200, 2}};
  for (const ScalarType type : {kFloat32, kFloat64, kInt64}) {
    for (const Sizes& sizes : shapes) {
      for (const std::int64_t dim : {0, 1}) {
        const variable_list x = {digits(sizes, type)};
        expect_as_on_cpu(x, [=](const variable_list& v) { return v[0].detach().sum(dim); });
        if (sizes[1 - dim] > 1000) continue;
        expect_as_on_cpu(x, [=](const variable_list& v) { return v[0].argmax(dim); });
      }
    }
  }
}

TEST_F(CudaKernels, LongRows) {
  for (const ScalarType type : {kFloat32, kFloat64}) {
    const double tolerance = tolerance_of(type);
    for (const Sizes& sizes : {Sizes{2, 700}, Sizes{70, 33}}) {
      const variable_list x = {randn(sizes, type)};
      expect_as_on_cpu(
          x, [](const variable_list& v) { return v[0].softmax(1); }, tolerance);
      expect_as_on_cpu(
          x, [](const variable_list& v) { return v[0].log_softmax(1); }, tolerance);
      expect_as_on_cpu(
          {x[0], randn({sizes[1]}, type), randn({sizes[1]}, type)},
          [&](const variable_list& v) { return layer_norm(v[0], {sizes[1]}, v[1], v[2]); },
          tolerance);
    }
  }
}

TEST_F(CudaKernels, VeryLongRowsAndManyRows) {
  for (const ScalarType type : {kFloat32, kFloat64}) {
    for (const Sizes& sizes : {Sizes{2, 2100}, Sizes{530, 40}}) {
      expect_as_on_cpu(
          {randn(sizes, type), randn({sizes[1]}, type), randn({sizes[1]}, type)},
          [&](const variable_list& v) { return layer_norm(v[0], {sizes[1]}, v[1], v[2]) + v[2]; },
          5 * tolerance_of(type));
    }
  }
}

TEST_F(CudaKernels, AlignmentChangesNoBit) {
  for (const ScalarType type : kFloatingTypes) {
    const Tensor values = randn({3, 40}, options(type)), bias = randn({40}, options());
    const auto results = [&](std::int64_t offset) {
      const Tensor x =
          empty({128}, options(type)).narrow(0, offset, 120).view({3, 40}).copy_(values);
      return cat({gelu(x) + bias, x.softmax(1), layer_norm(x, {40}), x.sum(0, true)});
    };
    for (const int offset : {1, 2, 4}) EXPECT_TRUE(results(offset).equal(results(0))) << offset;
  }
}

TEST_F(CudaKernels, ProductsAddTheirBiasInOneLaunch) {
  const auto operations = standin_function<long()>("standin_operations");
  for (const ScalarType type : {kFloat16, kBFloat16, kFloat32}) {
    for (const std::int64_t outputs : {8, 7}) {
      const variable_list inputs = {digits({5, 3}, type), digits({outputs, 3}, type),
                                    digits({outputs}, type)};
      expect_as_on_cpu(inputs, [](const variable_list& v) { return linear(v[0], v[1], v[2]); });
      expect_as_on_cpu(inputs, [](const variable_list& v) {
        return linear(v[0].t().contiguous().t(), v[1].t().contiguous().t(), v[2]);
      });
    }
  }
  if (!operations) return;
  const Tensor x = ones({8, 8}, options(kBFloat16));
  const long before = operations();
  linear(x, x, x[0]);
  EXPECT_EQ(operations() - before, 1);
}

TEST_F(CudaKernels, MasterWeightsAreRoundedInTheOptimizersLaunch) {
  const auto operations = standin_function<long()>("standin_operations");
  if (!operations) GTEST_SKIP() << "only the stand-in counts operations";
  const variable_list weights = {leaf({1, 1}, kBFloat16), leaf({1, 1, 1}, kFloat16), leaf({1})};
  for (const Tensor& each : weights) each.mutable_grad() = ones_like(each);
  optim::Adam optimizer(weights, optim::AdamOptions(0.25));
  optimizer.step();
  const long before = operations();
  optimizer.step();
  EXPECT_EQ(operations() - before, 1);
  for (const Tensor& each : weights) EXPECT_THAT(each, IsAll(0.5, 1e-6));
}

TEST_F(CudaKernels, EmbeddingGradientsThatNeedSorting) {
  for (const std::int64_t count : {100, 6000}) {  // One tile of CUB's sort, and several.
    const variable_list inputs = {digits({300, 2}), randint(0, 300, {count}, kInt64)};
    expect_as_on_cpu(inputs, [](const variable_list& v) { return embedding(v[0], v[1], 7); });
    expect_as_on_cpu(inputs, [](const variable_list& v) {
      return grad_of(sparse_lookup(v[0], v[1]).sum(), v[0]).coalesce()._values();
    });
  }
}

TEST_F(CudaKernels, RepeatedSumsHaveTheSameBits) {
  const Tensor table = random_leaf({5, 3});
  const Tensor rows = randint(0, 5, {2000}, options(kInt64));
  const Tensor weights = randn({2000, 3}, options());
  const auto gradient = [&] { return grad_of((embedding(table, rows) * weights).sum(), table); };
  const Tensor first = gradient(), total = weights.sum();
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(gradient().equal(first) && weights.sum().equal(total));
}

TEST_F(CudaKernels, SineAndCosineOfAnySizeMatchTheHostsLibrary) {
  for (const ScalarType type : {kFloat32, kFloat64}) {
    std::vector<double> angles = {0, 1e-30, M_PI, M_PI / 2, -355};
    for (int e = -30; e < (type == kFloat32 ? 127 : 1023); ++e) {
      angles.push_back(std::ldexp(e % 2 == 0 ? 1.2345678987 : -1.9876, e));
    }
    const Tensor x = tensor(angles, options(type));
    const auto sines = to_vector<double>(x.sin()), cosines = to_vector<double>(x.cos());
    const double precision = type == kFloat32 ? 4e-7 : 8e-16;
    angles = to_vector<double>(x);
    for (std::size_t i = 0; i < angles.size(); ++i) {
      const double sine = std::sin(angles[i]), cosine = std::cos(angles[i]);
      ASSERT_NEAR(sines[i], sine, precision * std::abs(sine)) << angles[i];
      ASSERT_NEAR(cosines[i], cosine, precision * std::abs(cosine)) << angles[i];
    }
  }
  // The double that is nearest to a multiple of pi / 2. Its cosine was worked out to 400 digits.
  const Tensor hardest = constant(6381956970095103.0 * 0x1p797, kFloat64);
  EXPECT_DOUBLE_EQ(hardest.cos().item<double>(), -4.6871659242546276e-19);
}

TEST_F(CudaKernels, ConstantPowersAndComparisonsInEveryType) {
  for (const ScalarType type : {kFloat32, kFloat64}) {
    for (const double power : {1.0, 2.0, 3.0, 0.5, -0.5, -1.0, -2.0, 2.5}) {
      expect_as_on_cpu(
          {rand({9}, type) + 1}, [=](const variable_list& v) { return v[0].pow(power); },
          tolerance_of(type));
    }
  }
  const Function functions[] = {
      [](const variable_list& v) { return maximum(v[0], v[1]) - minimum(v[0], v[1]) * v[0]; },
      [](const variable_list& v) { return where(v[0] <= v[1], v[0].abs(), -v[1].relu()); },
      [](const variable_list& v) {
        return v[0].detach().sign() + v[0].detach().pow(v[1].detach().abs());
      },
      [](const variable_list& v) { return (v[0] == v[1]) | ((v[0] != 0) & (v[0] < v[1])); },
      [](const variable_list& v) { return v[0].isfinite(); }};
  for (const ScalarType type : {kInt64, kFloat32, kFloat64}) {
    for (const Function& function : functions) {
      expect_as_on_cpu({digits({40}, type), digits({40}, type)}, function, 1e-12);
    }
  }
}

TEST_F(CudaKernels, RandomNumbersAreTheCpusToRounding) {
  for (const ScalarType type : {kFloat32, kFloat64}) {
    const variable_list x = {ones({301}, type)};
    expect_as_on_cpu(x, [](const variable_list& v) { return rand({301}, v[0].options()); });
    expect_as_on_cpu(x, [](const variable_list& v) { return dropout(v[0], 0.25, true); });
    expect_as_on_cpu(
        x, [](const variable_list& v) { return randn_like(v[0]); }, tolerance_of(type));
  }
  const variable_list x = {ones({1}, kInt64)};
  expect_as_on_cpu(x, [](const variable_list& v) { return randperm(301, v[0].options()); });
  expect_as_on_cpu(
      x, [](const variable_list& v) { return randint(-9, 1 << 30, {301}, v[0].options()); });
}

TEST_F(CudaKernels, ProductsOfMatricesWithGapsInEveryType) {
  for (const ScalarType type : kFloatingTypes) {
    expect_as_on_cpu(
        {digits({2, 6, 8}, type), digits({8, 1}, type), digits({5}, type)},
        [](const variable_list& v) {
          const Tensor left = v[0].slice(1, 0, 6, 2).slice(2, 0, 8, 2);
          const Tensor right = v[1].slice(0, 0, 8, 2).expand({4, 5});
          return linear(left, right.t(), v[2]) + matmul(left, right.expand({2, 4, 5}));
        },
        elementSize(type) == 2 ? 0.02 : 0);
  }
}

TEST_F(CudaKernels, OptimizersStepMoreTensorsThanOneLaunchHolds) {
  for (const ScalarType type : {kFloat32, kFloat64}) {
    expect_as_on_cpu(
        {randn({260, 3}, type)},
        [](const variable_list& v) {
          variable_list parameters;
          for (const Tensor& row : v[0].detach().split(1)) {
            parameters.push_back(row.clone().requires_grad_());
            parameters.back().mutable_grad() = row.clone();
          }
          nn::utils::clip_grad_norm_(parameters, 1);
          optim::AdamW(parameters, optim::AdamWOptions(0.1)).step();
          optim::SGD(parameters, optim::SGDOptions(0.1).momentum(0.9)).step();
          return cat(parameters).detach();
        },
        tolerance_of(type));
  }
}

}  // namespace
