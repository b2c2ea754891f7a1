// Users' own operations: autograd::Function and its context.
#include <optional>
#include <utility>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using FunctionTest = DeviceTest;
using Body = std::function<variable_list(AutogradContext*, const variable_list&)>;

/// A Function whose two halves the test supplies. `forward` gets the operands.
struct Scripted : autograd::Function<Scripted> {
  static inline Body backward_body;

  static variable_list forward(AutogradContext* ctx, TensorList operands, const Body& body) {
    return body(ctx, operands.vec());
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    variable_list results = backward_body(ctx, grads);
    results.emplace_back();
    return results;
  }
};

variable_list call(const variable_list& operands, const Body& forward, Body backward) {
  Scripted::backward_body = std::move(backward);
  return Scripted::apply(TensorList(operands), forward);
}

variable_list unchanged(AutogradContext* /*ctx*/, const variable_list& tensors) { return tensors; }

variable_list tripled(AutogradContext* /*ctx*/, const variable_list& tensors) {
  return {tensors[0] * 3};
}

Tensor triple_in_place(const Tensor& x) {
  const auto forward = [](AutogradContext* ctx, const variable_list& operands) {
    operands[0].mul_(3);
    ctx->mark_dirty(operands);
    return operands;
  };
  return call({x}, forward, tripled)[0];
}

/// factor * a * b + offset.
struct Product : autograd::Function<Product> {
  static inline Log wanted;

  static Tensor forward(AutogradContext* ctx, int factor, const Tensor& a, const Tensor& b,
                        const std::optional<Tensor>& offset) {
    EXPECT_FALSE(GradMode::is_enabled());
    ctx->save_for_backward({a, b, Tensor()});
    ctx->saved_data["factor"] = factor;
    ctx->saved_data["has_offset"] = offset.has_value();
    return offset ? factor * a * b + *offset : factor * a * b;
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    wanted.clear();
    if (ctx->needs_input_grad(0)) wanted.emplace_back("a");
    if (ctx->needs_input_grad(1)) wanted.emplace_back("b");
    const variable_list saved = ctx->get_saved_variables();
    EXPECT_FALSE(saved.at(2).defined());
    const Tensor scaled = grads[0] * ctx->saved_data["factor"].toInt();
    const bool has_offset = ctx->saved_data["has_offset"].toBool();
    return {Tensor(), scaled * saved[1], scaled * saved[0], has_offset ? grads[0] : Tensor()};
  }
};

TEST_F(FunctionTest, MixesTensorsWithOtherArgumentsAndUndoesBroadcasting) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf(5);
  const Tensor y = Product::apply(3, a, b, std::nullopt);
  EXPECT_THAT(y, Holds({15, 30}));
  EXPECT_THAT(y.grad_fn()->name(), HasSubstr("Product"));
  y.sum().backward();
  EXPECT_THAT(a.grad(), Holds({15, 15}));
  EXPECT_THAT(b.grad(), Holds(9));
}

TEST_F(FunctionTest, OptionalTensorGetsAGradientWhenPresent) {
  const Tensor offset = leaf(0);
  Product::apply(3, constant({1, 2}), constant(1), std::optional(offset)).sum().backward();
  EXPECT_THAT(offset.grad(), Holds(2));
}

TEST_F(FunctionTest, KnowsWhichInputsThePassWants) {
  const Tensor a = leaf(1);
  const Tensor b = leaf(2);
  Product::apply(1, a, constant(2), std::nullopt).backward();
  EXPECT_EQ(Product::wanted, Log{"a"});
  grad_of(Product::apply(1, a, b, std::nullopt), b);
  EXPECT_EQ(Product::wanted, Log{"b"});
}

TEST_F(FunctionTest, RecordsNothingWhenNoGradientIsWanted) {
  EXPECT_FALSE(call({constant(1)}, tripled, tripled)[0].requires_grad());
  const Tensor w = leaf(1);
  const NoGradGuard no_grad;
  EXPECT_FALSE(call({w}, tripled, tripled)[0].requires_grad());
  EXPECT_THAT(triple_in_place(w), Holds(3));
  EXPECT_TRUE(w.is_leaf() && w.requires_grad());
}

TEST_F(FunctionTest, SavedInputsGiveSecondDerivatives) {
  const auto product = [](const variable_list& in) {
    return Product::apply(3, in[0].sin(), in[1], std::nullopt);
  };
  const variable_list inputs = {random_leaf({3}, kFloat64), random_leaf({2, 1}, kFloat64)};
  EXPECT_TRUE(autograd::gradcheck(product, inputs));
  EXPECT_TRUE(autograd::gradgradcheck(product, inputs));
}

TEST_F(FunctionTest, SavedResultsGiveSecondDerivatives) {
  for (const bool in_place : {false, true}) {
    const auto exponential = [=](const variable_list& in) {
      const auto forward = [=](AutogradContext* ctx, const variable_list& x) {
        const Tensor y = in_place ? x[0].copy_(x[0].exp()) : x[0].exp();
        if (in_place) ctx->mark_dirty({y});
        ctx->save_for_backward({y});
        return variable_list{y};
      };
      const auto backward = [](AutogradContext* ctx, const variable_list& grads) {
        return variable_list{grads[0] * ctx->get_saved_variables()[0]};
      };
      const Tensor base = in[0] * 2;
      return call({base.narrow(0, 1, 2)}, forward, backward)[0].sum() * base;
    };
    EXPECT_TRUE(autograd::gradcheck(exponential, {random_leaf({3}, kFloat64)}));
    EXPECT_TRUE(autograd::gradgradcheck(exponential, {random_leaf({3}, kFloat64)}));
  }
}

TEST_F(FunctionTest, GradcheckRejectsAWrongFormula) {
  const auto wrong = [](const variable_list& in) { return call(in, tripled, unchanged)[0]; };
  EXPECT_ERROR(autograd::gradcheck(wrong, {random_leaf({2}, kFloat64)}), "gradcheck");
}

TEST_F(FunctionTest, SavedTensorsAreCheckedAndFreedLikeAnyOthers) {
  const Tensor b = constant(2);
  const Tensor y = Product::apply(1, leaf(1), b, std::nullopt);
  y.backward();
  EXPECT_ERROR(y.backward(), "Product", "retain_graph");
  const Tensor z = Product::apply(1, leaf(1), b, std::nullopt);
  b.add_(1);
  EXPECT_ERROR(z.backward(), "Product", "in place");
}

TEST_F(FunctionTest, RunsTwiceIfItSavedNoTensor) {
  const Tensor w = leaf(1);
  const Tensor y = call({w}, tripled, tripled)[0];
  y.backward();
  y.backward();
  EXPECT_THAT(w.grad(), Holds(6));
}

TEST_F(FunctionTest, SavedDataKeepsValuesOfEveryKind) {
  const auto forward = [](AutogradContext* ctx, const variable_list& x) {
    ctx->saved_data["flag"] = true;
    ctx->saved_data["real"] = 0.5;
    ctx->saved_data["text"] = "tanh";
    ctx->saved_data["type"] = kBFloat16;
    ctx->saved_data["sizes"] = x[0].sizes();
    ctx->saved_data["tensor"] = x[0] * 2;
    return tripled(ctx, x);
  };
  const auto backward = [](AutogradContext* ctx, const variable_list&) {
    auto& data = ctx->saved_data;
    EXPECT_TRUE(data["flag"].toBool());
    EXPECT_EQ(data["real"].toDouble(), 0.5);
    EXPECT_EQ(data["text"].toStringRef(), "tanh");
    EXPECT_EQ(data["type"].toScalarType(), kBFloat16);
    EXPECT_EQ(data["sizes"].toIntVector(), Sizes{1});
    EXPECT_ERROR(data["real"].toTensor(), "saved_data");
    EXPECT_ERROR(data.at("absent"), "absent");
    return variable_list{data["tensor"].toTensor()};
  };
  const Tensor w = leaf({4});
  EXPECT_THAT(grad_of(call({w}, forward, backward)[0], w), Holds({8}));
}

TEST_F(FunctionTest, UnusedResultGetsZerosUnlessThatIsSwitchedOff) {
  for (const bool materialize : {true, false}) {
    const auto forward = [=](AutogradContext* ctx, const variable_list& x) {
      if (!materialize) ctx->set_materialize_grads(false);
      return variable_list{x[0].expand({2}).to(kFloat64), x[0] * 2};
    };
    const auto backward = [=](AutogradContext*, const variable_list& grads) {
      EXPECT_EQ(grads[0].defined(), materialize);
      if (materialize) {
        EXPECT_THAT(grads[0], Holds({0, 0}));
        EXPECT_EQ(grads[0].scalar_type(), kFloat64);
      }
      return variable_list{grads[1] * 2};
    };
    const Tensor w = leaf(1);
    const variable_list results = call({w}, forward, backward);
    EXPECT_EQ(results[1].output_nr(), 1U);
    EXPECT_THAT(grad_of(results[1], w), Holds(2));
  }
}

TEST_F(FunctionTest, MarkedIntegerAndUndefinedResultsHaveNoHistory) {
  const auto forward = [](AutogradContext* ctx, const variable_list& x) {
    variable_list results = {x[0] + 1, x[0].to(kInt64), Tensor(), x[0] * 2, x[0]};
    ctx->mark_non_differentiable({results[0], results[4]});
    return results;
  };
  const auto backward = [](AutogradContext*, const variable_list& grads) {
    EXPECT_EQ(grads.size(), 5U);
    return variable_list{grads[3] * 2};
  };
  const Tensor w = leaf(1);
  const variable_list results = call({w}, forward, backward);
  for (const int i : {0, 1, 4}) EXPECT_FALSE(results[i].requires_grad()) << i;
  EXPECT_FALSE(results[2].defined());
  EXPECT_TRUE(w.requires_grad());
  EXPECT_THAT(grad_of(results[3], w), Holds(2));
}

TEST_F(FunctionTest, ReturnedInputKeepsItsOwnHistory) {
  const Tensor w = leaf({1});
  for (const Tensor& input : {w, w * 1}) {
    const Tensor y = call({input}, unchanged, tripled)[0];
    EXPECT_TRUE(y.is_alias_of(input));
    EXPECT_THAT(grad_of(y + input * 10, w), Holds({13}));
  }
  EXPECT_TRUE(w.is_leaf());
}

TEST_F(FunctionTest, ReturnedTensorFromOutsideKeepsItsOwnHistory) {
  const Tensor w = leaf(1);
  const Tensor outside = leaf(2);
  const auto forward = [&](AutogradContext*, const variable_list&) {
    return variable_list{outside};
  };
  const Tensor y = call({w}, forward, tripled)[0];
  EXPECT_TRUE(outside.is_leaf());
  (y + outside * 10).backward();
  EXPECT_THAT(w.grad(), Holds(3));
  EXPECT_THAT(outside.grad(), Holds(10));
}

TEST_F(FunctionTest, OneTensorReturnedTwiceGetsBothGradients) {
  const auto forward = [](AutogradContext*, const variable_list& x) {
    return variable_list(2, x[0].clone());
  };
  const auto backward = [](AutogradContext*, const variable_list& grads) {
    return variable_list{grads[0] + grads[1]};
  };
  const Tensor w = leaf(1);
  const variable_list results = call({w}, forward, backward);
  EXPECT_THAT(grad_of(results[0] * 2 + results[1] * 10, w), Holds(12));
}

TEST_F(FunctionTest, ReturnedViewNeverBypassesTheCustomGradient) {
  const Body viewed = [](AutogradContext*, const variable_list& x) {
    return variable_list{x[0].view({2})};
  };
  for (const Body& forward : {viewed, Body(unchanged)}) {
    const Tensor w = leaf({1, 2});
    const Tensor base = w * 1;
    const Tensor y = call({base}, forward, tripled)[0];
    EXPECT_THAT(grad_of(y.sum(), w), Holds({3, 3}));
    EXPECT_ERROR(y.mul_(2), "mul_");
    EXPECT_ERROR(y[0].mul_(2), "mul_");
    const Tensor part = y[0];
    base.mul_(2);
    EXPECT_THROW(y.sum().backward(), Error);
    EXPECT_THROW(part.backward(), Error);
  }
}

TEST_F(FunctionTest, ResultThatIsAViewOfATemporaryMayChange) {
  const auto forward = [](AutogradContext*, const variable_list& x) {
    return variable_list{(x[0] * 3).view({2})};
  };
  const Tensor w = leaf({1, 2});
  const Tensor y = call({w}, forward, tripled)[0];
  y[0].mul_(2);
  EXPECT_THAT(grad_of(y.sum(), w), Holds({6, 3}));
}

TEST_F(FunctionTest, ResultsThatShareMemoryCannotChange) {
  const auto forward = [](AutogradContext*, const variable_list& x) {
    const Tensor whole = x[0] * 3;
    return variable_list{whole, whole[0], whole.detach()};
  };
  for (const Tensor& result : call({leaf({1, 2})}, forward, tripled)) {
    EXPECT_ERROR(result.mul_(2), "mul_", "custom Function");
  }
}

TEST_F(FunctionTest, DirtyInputIsReturnedWithANewHistory) {
  const Tensor w = leaf({1, 2});
  const Tensor x = w * 1;
  const Tensor view = x[1];
  EXPECT_TRUE(triple_in_place(x).is_same(x));
  EXPECT_THAT(grad_of(x.sum() + view * 10, w), Holds({3, 33}));
}

TEST_F(FunctionTest, DirtyViewRewritesItsBase) {
  const Tensor w = leaf({{1, 2}, {3, 4}});
  const Tensor base = w * 1;
  triple_in_place(base.select(1, 1));
  EXPECT_THAT(grad_of(base.sum(), w), Holds({{1, 3}, {1, 3}}));
}

TEST_F(FunctionTest, DirtyViewNeedNotBeTheFirstArgument) {
  const auto forward = [](AutogradContext* ctx, const variable_list& x) {
    ctx->mark_dirty({x[1].mul_(3).add_(x[0], 5)});
    return variable_list{x[1]};
  };
  const auto backward = [](AutogradContext*, const variable_list& grads) {
    return variable_list{grads[0] * 5, grads[0] * 3};
  };
  const Tensor w = leaf({1, 2});
  const Tensor addend = leaf(1);
  const Tensor base = w * 1;
  call({addend, base[1]}, forward, backward);
  base.sum().backward();
  EXPECT_THAT(w.grad(), Holds({1, 3}));
  EXPECT_THAT(addend.grad(), Holds(5));
}

TEST_F(FunctionTest, MarkingDirtyRaisesTheVersion) {
  const Tensor x = leaf(1) * 1;
  const Tensor square = x * x;
  const auto forward = [](AutogradContext* ctx, const variable_list& operands) {
    ctx->mark_dirty(operands);
    return operands;
  };
  call({x}, forward, unchanged);
  EXPECT_ERROR(square.backward(), "in place");
}

TEST_F(FunctionTest, MisuseIsAnErrorThatNamesTheFunction) {
  const Tensor w = leaf({1, 2});
  EXPECT_ERROR(triple_in_place(w), "Scripted", "leaf");
  EXPECT_ERROR(triple_in_place(w[0]), "Scripted", "leaf");
  const auto keeps_dirty_input = [](AutogradContext* ctx, const variable_list& x) {
    ctx->mark_dirty(x);
    return tripled(ctx, x);
  };
  EXPECT_ERROR(call({w * 1}, keeps_dirty_input, tripled), "Scripted", "dirty");
  EXPECT_ERROR(call({w, w, w}, tripled, tripled)[0].sum().backward(), "Scripted", "2", "4");
  const auto one_too_many = [](AutogradContext*, const variable_list& grads) {
    return variable_list(2, grads[0]);
  };
  EXPECT_ERROR(call({w}, tripled, one_too_many)[0].sum().backward(), "Scripted");
}

struct ScaleByFirst : autograd::Function<ScaleByFirst> {
  static Tensor forward(AutogradContext* ctx, const variable_list& factors, const Tensor& x) {
    ctx->saved_data["factor"] = factors[0];
    return x * factors[0];
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    return {Tensor(), grads[0] * ctx->saved_data["factor"].toTensor()};
  }
};

TEST_F(FunctionTest, VectorOfTensorsIsOneArgumentWithoutAGradient) {
  const Warnings warnings;
  const Tensor x = leaf({1});
  const Tensor factor = leaf({3});
  ScaleByFirst::apply(variable_list{factor, factor}, x).backward();
  EXPECT_THAT(x.grad(), Holds({3}));
  EXPECT_FALSE(factor.grad().defined());
  EXPECT_THAT(warnings.messages(), ::testing::ElementsAre(HasSubstr("TensorList")));
}

TEST_F(FunctionTest, GradientHeldInSavedDataIsNotWrittenEarly) {
  const Tensor w = leaf({{1}});
  w.mutable_grad() = constant({{10}});
  mm(constant({{1}}), ScaleByFirst::apply(variable_list{w.grad()}, w).mm(w)).backward();
  EXPECT_THAT(w.grad(), IsAll(10 + 20));  // The loss is 10 w^2.
}

TEST_F(FunctionTest, EachOfManyTensorsKeepsItsRole) {
  constexpr int kCount = 600;
  const Tensor w = ones({kCount}, options()).requires_grad_();
  variable_list operands;
  for (const Tensor& each : w.split(1)) operands.push_back(each * 1);
  // By position: changed in place, not differentiable, new, and returned as it is.
  const auto forward = [](AutogradContext* ctx, const variable_list& given) {
    variable_list results, dirty, fixed;
    for (int i = 0; i < kCount; ++i) {
      if (i % 4 == 0) results.push_back(dirty.emplace_back(given[i].mul_(2)));
      if (i % 4 == 1) results.push_back(fixed.emplace_back(given[i] * 2));
      if (i % 4 == 2) results.push_back(given[i] * 2);
      if (i % 4 == 3) results.push_back(given[i]);
      ctx->saved_data[std::to_string(i)] = i;
    }
    ctx->mark_dirty(dirty);
    ctx->mark_non_differentiable(fixed);
    ctx->save_for_backward(results);
    return results;
  };
  const auto backward = [](AutogradContext* ctx, variable_list grads) {
    const variable_list saved = ctx->get_saved_variables();
    for (int i = 0; i < kCount; ++i) {
      grads[i] = grads[i] * saved[i] * ctx->saved_data.at(std::to_string(i)).toInt();
    }
    return grads;
  };
  const variable_list results = call(operands, forward, backward);
  cat(results).sum().backward();

  constexpr double kSaved[] = {2, 0, 2, 1};
  const std::vector<double> gradient = to_vector<double>(w.grad());
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(gradient[i], kSaved[i % 4] * i) << i;
    ASSERT_EQ(results[i].is_same(operands[i]), i % 4 == 0) << i;
    ASSERT_EQ(results[i].requires_grad(), i % 4 != 1) << i;
  }
}

TEST_F(FunctionTest, OnlyResultsThatShareMemoryRefuseChangesInPlace) {
  const auto forward = [](AutogradContext*, const variable_list& given) {
    const Tensor memory = zeros({12}, given[0].options());
    const auto part = [&](int start, int length) {
      return memory.narrow(0, start, length).detach();
    };
    return variable_list{part(4, 1), part(8, 2), part(0, 6), part(1, 1), part(6, 2)};
  };
  const variable_list results = call({leaf({1})}, forward, unchanged);
  for (const int shared : {0, 2, 3}) EXPECT_ERROR(results[shared].mul_(2), "custom Function");
  for (const int apart : {1, 4}) EXPECT_NO_THROW(results[apart].mul_(2));
}

}  // namespace
}  // namespace accrue::test
