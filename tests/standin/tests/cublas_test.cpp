// cuBLAS, as the stand-in understands it.
#include <cublas_v2.h>

#include <cmath>

#include "tests/standin/tests/fixture.h"

namespace {

using Floats = std::vector<float>;

class Cublas : public OneDevice {
 protected:
  void SetUp() override {
    OneDevice::SetUp();
    if (IsSkipped()) return;
    ASSERT_EQ(cublasCreate(&handle_), CUBLAS_STATUS_SUCCESS);
  }

  void TearDown() override {
    if (handle_) cublasDestroy(handle_);
    OneDevice::TearDown();
  }

  cublasStatus_t square(int n, const void* a, cudaDataType type, int leading, float beta, float* c,
                        cublasComputeType_t compute = CUBLAS_COMPUTE_32F) {
    const float one = 1;
    return cublasGemmEx_64(handle_, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, type, leading, a,
                           type, leading, &beta, c, CUDA_R_32F, n, compute, CUBLAS_GEMM_DEFAULT);
  }

  cublasHandle_t handle_ = nullptr;
};

TEST_F(Cublas, BetaZeroIgnoresWhatWasThereAndBetaOneAdds) {
  const float* const a = upload<float>({1, 2, NAN, 3, 4, NAN});
  float* const c = upload(Floats(4, NAN));
  EXPECT_EQ(square(2, a, CUDA_R_32F, 3, 0, c), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(download(c, 4), (Floats{7, 10, 15, 22}));
  EXPECT_EQ(square(2, a, CUDA_R_32F, 3, 1, c), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(download(c, 4), (Floats{14, 20, 30, 44}));
}

TEST_F(Cublas, ABatchMayShareATransposedFactor) {
  const double* const a = upload<double>({1, 2, 3, 4, 5, 6});
  const double* const b = upload<double>({1, 0, 0, 1, 1, 1});
  double* const c = upload<double>({1, 1, 1, 1});
  const double alpha = 2;
  const double beta = -1;
  EXPECT_EQ(
      cublasGemmStridedBatchedEx_64(handle_, CUBLAS_OP_T, CUBLAS_OP_T, 2, 1, 3, &alpha, a,
                                    CUDA_R_64F, 3, 0, b, CUDA_R_64F, 1, 3, &beta, c, CUDA_R_64F, 2,
                                    2, 2, CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT),
      CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(download(c, 4), (std::vector<double>{1, 7, 11, 29}));
}

TEST_F(Cublas, HalfPrecisionFactorsGiveASinglePrecisionResult) {
  float* const c = allocate<float>(1);
  EXPECT_EQ(square(1, upload<std::uint16_t>({0x3c01}), CUDA_R_16F, 1, 0, c), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(download(c, 1)[0], 1 + 0x1p-9F + 0x1p-20F);
}

TEST_F(Cublas, ABadLeadingDimensionIsRefused) {
  EXPECT_EQ(square(2, allocate<float>(4), CUDA_R_32F, 1, 0, allocate<float>(4)),
            CUBLAS_STATUS_INVALID_VALUE);
}

TEST_F(Cublas, Tf32RoundsTheFactorsOnlyWhenAskedFor) {
  constexpr int kSize = 256;  // Large enough for tensor cores to be chosen.
  constexpr float kValue = 1 + 0x1p-12F;
  Floats diagonal(kSize * kSize);
  for (int i = 0; i < kSize; ++i) diagonal[i * kSize + i] = kValue;
  const float* const a = upload(diagonal);
  float* const c = allocate<float>(diagonal.size());
  int major = 0;
  EXPECT_CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  square(kSize, a, CUDA_R_32F, kSize, 0, c);
  EXPECT_EQ(download(c, 1)[0], kValue * kValue);
  square(kSize, a, CUDA_R_32F, kSize, 0, c, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_EQ(download(c, 1)[0], major >= 8 ? 1 : kValue * kValue);
}

TEST_F(Cublas, AxpyRunsOnTheHandlesStream) {
  const float* const x = upload<float>({1, NAN, 2});
  float* const y = upload<float>({10, 20});
  const float alpha = 3;
  cudaStream_t stream = new_stream();
  EXPECT_EQ(cublasSetStream(handle_, stream), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasAxpyEx_64(handle_, 2, &alpha, CUDA_R_32F, x, CUDA_R_32F, 2, y, CUDA_R_32F, 1,
                            CUDA_R_32F),
            CUBLAS_STATUS_SUCCESS);
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  EXPECT_EQ(download(y, 2), (Floats{13, 26}));
}

}  // namespace
