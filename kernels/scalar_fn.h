// Marks plain scalar code that every back end shares.
#pragma once

#ifdef __CUDACC__
#define ACCRUE_SCALAR_FN __host__ __device__ __forceinline__
#else
#define ACCRUE_SCALAR_FN inline
#endif
