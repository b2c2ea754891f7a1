# Chooses the instruction sets of the CPU kernels, which are compiled once for each.
# Sets ACCRUE_AVX512, and `accrue_avx2_flags` if AVX2 takes the place of the portable kernels.
include(CMakeDependentOption)

option(ACCRUE_NATIVE "Build only the CPU kernels that this machine would choose" OFF)

# Sets `result` to whether this machine has all of the features, as GCC's macros name them.
function(accrue_machine_has result)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -march=native -dM -E -x c++ /dev/null
                  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ON PARENT_SCOPE)
  foreach(feature IN LISTS ARGN)
    if(NOT macros MATCHES "#define __${feature}__ ")
      set(${result} OFF PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

set(accrue_avx2_flags "")
set(accrue_may_use_avx512 ON)
if(ACCRUE_NATIVE AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$"
   AND NOT CMAKE_CROSSCOMPILING)
  accrue_machine_has(accrue_may_use_avx512 AVX512F AVX512VL AVX512DQ AVX512BW)
  accrue_machine_has(accrue_has_avx2 AVX2 FMA BMI BMI2 F16C AES PCLMUL)
  if(accrue_has_avx2)
    # Not -march=native, whose objects ccache would hand to a machine of another kind.
    set(accrue_avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mf16c -maes -mpclmul)
  endif()
endif()

cmake_dependent_option(ACCRUE_AVX512 "Build AVX-512 kernels too" ON
                       "NOT ACCRUE_SANITIZE;accrue_may_use_avx512" OFF)
