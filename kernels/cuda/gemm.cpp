// Matrix products, by cuBLAS. A matrix whose layout it cannot take goes through scratch memory.
#include <algorithm>

#include "kernels/cuda/families.h"
#include "kernels/cuda/matrix.h"
#include "kernels/families/gemm.h"

namespace accrue::detail::kernel::cuda {
namespace {

void map(Op op, const Matrix& out, std::initializer_list<Operand> in, Context& context) {
  const Operand written[] = {out.operand()};
  run(op, {written, {in.begin(), in.size()}, {}, compute_type(out.dtype)}, context);
}

Matrix packed_like(Matrix matrix, Context& context) {
  const auto [batch, rows, columns] = matrix.sizes;
  matrix.data = context.scratch(batch * rows * columns * elementSize(matrix.dtype));
  std::ranges::copy(std::array<std::int64_t, 3>{rows * columns, columns, 1}, matrix.strides);
  return matrix;
}

Matrix readable(const Matrix& matrix, Context& context) {
  if (matrix.suits_blas()) return matrix;
  const Matrix packed = packed_like(matrix, context);
  map(Op::Copy, packed, {matrix.operand()}, context);
  return packed;
}

cudaDataType data_type(ScalarType type) {
  switch (type) {
    case kFloat16: return CUDA_R_16F;
    case kBFloat16: return CUDA_R_16BF;
    case kFloat64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

/// c = alpha * a @ b + beta * c, where c is column-major.
template <class T>
void multiply(const Matrix& c, const Matrix& a, const Matrix& b, T alpha, T beta,
              Context& context) {
  const auto form = [](const Matrix& each) { return each.pitch() ? CUBLAS_OP_N : CUBLAS_OP_T; };
  const auto pitch = [](const Matrix& each) {
    return each.pitch() ? *each.pitch() : *each.t().pitch();
  };
  const cublasComputeType_t compute = a.dtype == kFloat64 ? CUBLAS_COMPUTE_64F
                                      : a.dtype == kFloat32 && context.allow_tf32
                                          ? CUBLAS_COMPUTE_32F_FAST_TF32
                                          : CUBLAS_COMPUTE_32F;
  const cudaDataType type = data_type(a.dtype);
  const auto [batch, rows, columns] = c.sizes;
  if (batch == 1) {
    context.check(
        cublasGemmEx_64(context.blas(), form(a), form(b), rows, columns, a.sizes[2], &alpha, a.data,
                        type, pitch(a), b.data, type, pitch(b), &beta, c.data, data_type(c.dtype),
                        pitch(c), compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
    return;
  }
  context.check(
      cublasGemmStridedBatchedEx_64(context.blas(), form(a), form(b), rows, columns, a.sizes[2],
                                    &alpha, a.data, type, pitch(a), a.strides[0], b.data, type,
                                    pitch(b), b.strides[0], &beta, c.data, data_type(c.dtype),
                                    pitch(c), c.strides[0], batch, compute, CUBLAS_GEMM_DEFAULT),
      "cublasGemmStridedBatchedEx");
}

void gemm(const Call& call, Context& context) {
  if (call.writes[0].count == 0) return;
  const Matrix target(call.writes[0]);
  const Matrix out = target.suits_blas() ? target : packed_like(target, context);
  const Operand& bias = call.reads[2];
  const auto params = call.params.as<GemmParams>();
  const bool adds = params.accumulate;
  const bool has_terms = call.reads[0].count > 0;

  if (adds && bias.present()) {
    map(Op::Add, out, {target.operand(), bias, constant_operand(1)}, context);
  } else if (adds || bias.present()) {
    if (!adds || out.data != target.data)
      map(Op::Copy, out, {adds ? target.operand() : bias}, context);
  } else if (!has_terms) {
    map(Op::Copy, out, {constant_operand(0)}, context);
  }

  if (has_terms) {
    const Matrix a = readable(Matrix(call.reads[0]), context);
    const Matrix b = readable(Matrix(call.reads[1]), context);
    const auto run_in = [&]<class T>(T beta) {
      const auto alpha = static_cast<T>(params.alpha);
      out.pitch() ? multiply(out, a, b, alpha, beta, context)
                  : multiply(out.t(), b.t(), a.t(), alpha, beta, context);
    };
    const float beta = adds || bias.present() ? 1 : 0;
    a.dtype == kFloat64 ? run_in(double{beta}) : run_in(beta);
  }
  if (out.data != target.data) map(Op::Copy, target, {out.operand()}, context);
}

}  // namespace

void add_gemm(Launchers& table) { table[Op::Gemm] = gemm; }

}  // namespace accrue::detail::kernel::cuda
