// Activations beyond those of layers.h, as functions and as modules. ops/pointwise.h says what each
// computes.
#pragma once

#include <accrue/nn/cloneable.h>
#include <accrue/nn/options.h>

namespace accrue::nn {

struct LeakyReLUOptions {
  ACCRUE_SETTING(double, negative_slope, 0.01);
  ACCRUE_SETTING(bool, inplace, false);
};

struct ELUOptions {
  ACCRUE_SETTING(double, alpha, 1);
  ACCRUE_SETTING(bool, inplace, false);
};

using SELUOptions = ReLUOptions;
using ReLU6Options = ReLUOptions;

struct HardtanhOptions {
  ACCRUE_SETTING(double, min_val, -1);
  ACCRUE_SETTING(double, max_val, 1);
  ACCRUE_SETTING(bool, inplace, false);
};

struct SoftplusOptions {
  ACCRUE_SETTING(double, beta, 1);
  ACCRUE_SETTING(double, threshold, 20);
};

struct GLUOptions {
  GLUOptions(std::int64_t dimension = -1) : dim_(dimension) {}

  ACCRUE_SETTING(std::int64_t, dim);
};

struct SoftmaxOptions {
  SoftmaxOptions(std::int64_t dimension) : dim_(dimension) {}

  ACCRUE_SETTING(std::int64_t, dim);
};

using LogSoftmaxOptions = SoftmaxOptions;

struct PReLUOptions {
  /// 1, or the number of channels.
  ACCRUE_SETTING(std::int64_t, num_parameters, 1);
  ACCRUE_SETTING(double, init, 0.25);
};

namespace functional {

using ELUFuncOptions = ELUOptions;
using GLUFuncOptions = GLUOptions;
using HardtanhFuncOptions = HardtanhOptions;
using LeakyReLUFuncOptions = LeakyReLUOptions;
using ReLU6FuncOptions = ReLU6Options;
using SELUFuncOptions = SELUOptions;
using SoftplusFuncOptions = SoftplusOptions;

Tensor leaky_relu(const Tensor& input, const LeakyReLUFuncOptions& options = {});
Tensor elu(const Tensor& input, const ELUFuncOptions& options = {});
Tensor selu(const Tensor& input, const SELUFuncOptions& options = {});
Tensor relu6(const Tensor& input, const ReLU6FuncOptions& options = {});
Tensor hardtanh(const Tensor& input, const HardtanhFuncOptions& options = {});
Tensor softplus(const Tensor& input, const SoftplusFuncOptions& options = {});
Tensor glu(const Tensor& input, const GLUFuncOptions& options = {});
inline Tensor logsigmoid(const Tensor& input) { return log_sigmoid(input); }
using accrue::mish;
using accrue::prelu;
using accrue::silu;

}  // namespace functional

class LeakyReLUImpl : public Cloneable<LeakyReLUImpl> {
 public:
  explicit LeakyReLUImpl(const LeakyReLUOptions& settings = {})
      : Cloneable("LeakyReLU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::leaky_relu(input, options); }
  void reset() override {}

  LeakyReLUOptions options;
};
ACCRUE_LAYER(LeakyReLU);

class ELUImpl : public Cloneable<ELUImpl> {
 public:
  explicit ELUImpl(const ELUOptions& settings = {}) : Cloneable("ELU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::elu(input, options); }
  void reset() override {}

  ELUOptions options;
};
ACCRUE_LAYER(ELU);

class SELUImpl : public Cloneable<SELUImpl> {
 public:
  explicit SELUImpl(const SELUOptions& settings = {}) : Cloneable("SELU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::selu(input, options); }
  void reset() override {}

  SELUOptions options;
};
ACCRUE_LAYER(SELU);

class ReLU6Impl : public Cloneable<ReLU6Impl> {
 public:
  explicit ReLU6Impl(const ReLU6Options& settings = {}) : Cloneable("ReLU6"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::relu6(input, options); }
  void reset() override {}

  ReLU6Options options;
};
ACCRUE_LAYER(ReLU6);

class HardtanhImpl : public Cloneable<HardtanhImpl> {
 public:
  explicit HardtanhImpl(const HardtanhOptions& settings = {})
      : Cloneable("Hardtanh"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::hardtanh(input, options); }
  void reset() override {}

  HardtanhOptions options;
};
ACCRUE_LAYER(Hardtanh);

class SoftplusImpl : public Cloneable<SoftplusImpl> {
 public:
  explicit SoftplusImpl(const SoftplusOptions& settings = {})
      : Cloneable("Softplus"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::softplus(input, options); }
  void reset() override {}

  SoftplusOptions options;
};
ACCRUE_LAYER(Softplus);

class GLUImpl : public Cloneable<GLUImpl> {
 public:
  explicit GLUImpl(const GLUOptions& settings = {}) : Cloneable("GLU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::glu(input, options); }
  void reset() override {}

  GLUOptions options;
};
ACCRUE_LAYER(GLU);

class SiLUImpl : public Cloneable<SiLUImpl> {
 public:
  SiLUImpl() : Cloneable("SiLU") {}

  Tensor forward(const Tensor& input) const { return silu(input); }
  void reset() override {}
};
ACCRUE_LAYER(SiLU);

class MishImpl : public Cloneable<MishImpl> {
 public:
  MishImpl() : Cloneable("Mish") {}

  Tensor forward(const Tensor& input) const { return mish(input); }
  void reset() override {}
};
ACCRUE_LAYER(Mish);

class LogSigmoidImpl : public Cloneable<LogSigmoidImpl> {
 public:
  LogSigmoidImpl() : Cloneable("LogSigmoid") {}

  Tensor forward(const Tensor& input) const { return log_sigmoid(input); }
  void reset() override {}
};
ACCRUE_LAYER(LogSigmoid);

class SoftmaxImpl : public Cloneable<SoftmaxImpl> {
 public:
  explicit SoftmaxImpl(const SoftmaxOptions& settings) : Cloneable("Softmax"), options(settings) {}

  Tensor forward(const Tensor& input) const { return input.softmax(options.dim()); }
  void reset() override {}

  SoftmaxOptions options;
};
ACCRUE_LAYER(Softmax);

class LogSoftmaxImpl : public Cloneable<LogSoftmaxImpl> {
 public:
  explicit LogSoftmaxImpl(const LogSoftmaxOptions& settings)
      : Cloneable("LogSoftmax"), options(settings) {}

  Tensor forward(const Tensor& input) const { return input.log_softmax(options.dim()); }
  void reset() override {}

  LogSoftmaxOptions options;
};
ACCRUE_LAYER(LogSoftmax);

class PReLUImpl : public Cloneable<PReLUImpl> {
 public:
  explicit PReLUImpl(const PReLUOptions& settings = {}) : Cloneable("PReLU"), options(settings) {
    PReLUImpl::reset();
  }

  Tensor forward(const Tensor& input) const { return prelu(input, weight); }
  void reset() override {
    weight = register_parameter("weight", full({options.num_parameters()}, options.init()));
  }

  PReLUOptions options;
  Tensor weight;
};
ACCRUE_LAYER(PReLU);

}  // namespace accrue::nn
