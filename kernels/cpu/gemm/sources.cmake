# Adds the matrix products to accrue_kernels, with one build of Eigen for each instruction set.
target_sources(accrue_kernels PRIVATE
  cpu/gemm/bfloat16.cpp
  cpu/gemm/eigen.cpp
  cpu/gemm/f64.cpp
  cpu/gemm/gemm.cpp
  cpu/gemm/plan.cpp
  cpu/gemm/x86_bfloat16.cpp
)

# On Arm, GCC would move a tile's loads ahead of its sums before it allots registers, and run out.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm)")
  set_source_files_properties(cpu/gemm/gemm.cpp PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
endif()

# In every kind of build Eigen is optimised, so that it leaves no out-of-line copies of standard
# functions for the linker to share, and is not instrumented, which would take minutes.
set(eigen_options -O2 -g0 -fno-lto -fno-sanitize=all -ffp-contract=fast -fno-threadsafe-statics)
set_source_files_properties(cpu/gemm/eigen.cpp PROPERTIES COMPILE_OPTIONS "${eigen_options}")

function(accrue_add_eigen_build name)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/eigen_${name}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT [[
#define ACCRUE_EIGEN_BUILD eigen_${name}
#include "kernels/cpu/gemm/eigen.cpp"  // NOLINT(bugprone-suspicious-include)
]])
  target_sources(accrue_kernels PRIVATE "${source}")
  set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS "${eigen_options};${ARGN}")
  string(TOUPPER "ACCRUE_HAS_EIGEN_${name}" macro)
  set_property(SOURCE cpu/gemm/f64.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${macro})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  if(NOT accrue_avx2_flags)
    accrue_add_eigen_build(avx2 -mavx2 -mfma)
  endif()
  if(ACCRUE_AVX512)
    accrue_add_eigen_build(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
  endif()
endif()
