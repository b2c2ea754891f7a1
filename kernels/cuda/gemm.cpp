// Matrix products, by cuBLAS. A matrix whose layout it cannot take goes through scratch memory.
#include <cublasLt.h>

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

cublasOperation_t form(const Matrix& each) { return each.pitch() ? CUBLAS_OP_N : CUBLAS_OP_T; }
std::int64_t pitch(const Matrix& each) { return each.pitch() ? *each.pitch() : *each.t().pitch(); }

cublasComputeType_t compute_type_of(const Matrix& a, const Context& context) {
  return a.dtype == kFloat64                         ? CUBLAS_COMPUTE_64F
         : a.dtype == kFloat32 && context.allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                     : CUBLAS_COMPUTE_32F;
}

/// c = alpha * a @ b + bias, where c is column-major and the bias is added to each column. That
/// saves two passes over c. Returns false, having done nothing, if cuBLASLt has no such kernel.
bool multiply_with_bias(const Matrix& c, const Matrix& a, const Matrix& b, float alpha,
                        const Operand& bias, Context& context) {
  constexpr std::uint32_t kAlignment = 16;
  const auto address = [](const auto& each) { return reinterpret_cast<std::uintptr_t>(each.data); };
  if (c.sizes[0] != 1 || !c.pitch() || c.dtype == kFloat64 || a.dtype != c.dtype ||
      bias.dtype != c.dtype || bias.count != c.sizes[1] || bias.kind != Operand::Kind::Contiguous ||
      (address(a) | address(b) | address(c) | address(bias)) % kAlignment != 0) {
    return false;
  }
  const auto check = [&](cublasStatus_t status) { context.check(status, "cublasLtMatmul"); };
  const auto layout = [&](const Matrix& each) {
    const Matrix stored = each.pitch() ? each : each.t();
    cublasLtMatrixLayoutOpaque_t result;
    check(cublasLtMatrixLayoutInit(&result, data_type(each.dtype), stored.sizes[1], stored.sizes[2],
                                   pitch(each)));
    return result;
  };
  auto left = layout(a), right = layout(b), out = layout(c);

  cublasLtMatmulDescOpaque_t product;
  check(cublasLtMatmulDescInit(&product, compute_type_of(a, context), CUDA_R_32F));
  const auto describe = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(&product, attribute, &value, sizeof value));
  };
  describe(CUBLASLT_MATMUL_DESC_TRANSA, form(a));
  describe(CUBLASLT_MATMUL_DESC_TRANSB, form(b));
  describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, address(bias));

  auto* const handle = reinterpret_cast<cublasLtHandle_t>(context.blas());
  cublasLtMatmulPreferenceOpaque_t preference;
  check(cublasLtMatmulPreferenceInit(&preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{context.workspace.size()});
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto side :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(side, kAlignment);
  }

  cublasLtMatmulHeuristicResult_t best;
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, &product, &left, &right, &out, &out, &preference, 1, &best, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
  if (found == 0) return false;
  const float beta = 0;
  check(cublasLtMatmul(handle, &product, &alpha, a.data, &left, b.data, &right, &beta, c.data, &out,
                       c.data, &out, &best.algo, context.workspace.data(), context.workspace.size(),
                       context.stream));
  return true;
}

/// c = alpha * a @ b + beta * c, where c is column-major.
template <class T>
void multiply(const Matrix& c, const Matrix& a, const Matrix& b, T alpha, T beta,
              Context& context) {
  const cublasComputeType_t compute = compute_type_of(a, context);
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
  const auto params = call.params.as<GemmParams>();
  if (params.invariant && !params.chained && call.reads[0].count > 0) {
    return gemm_in_blocks(call, context);
  }
  const Matrix target(call.writes[0]);
  const Matrix out = target.suits_blas() ? target : packed_like(target, context);
  const Operand& bias = call.reads[2];
  const bool adds = params.accumulate;
  const bool has_terms = call.reads[0].count > 0;

  const Matrix a = has_terms ? readable(Matrix(call.reads[0]), context) : Matrix(call.reads[0]);
  const Matrix b = has_terms ? readable(Matrix(call.reads[1]), context) : Matrix(call.reads[1]);
  if (has_terms && !adds && bias.present() && out.data == target.data &&
      multiply_with_bias(out.t(), b.t(), a.t(), static_cast<float>(params.alpha), bias, context)) {
    return;
  }

  if (adds && bias.present()) {
    map(Op::Add, out, {target.operand(), bias, constant_operand(1)}, context);
  } else if (adds || bias.present()) {
    if (!adds || out.data != target.data)
      map(Op::Copy, out, {adds ? target.operand() : bias}, context);
  } else if (!has_terms) {
    map(Op::Copy, out, {constant_operand(0)}, context);
  }

  if (has_terms) {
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
