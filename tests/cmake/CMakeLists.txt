# Tests of the build itself.

# Runs a script of this folder with a scratch folder of its own.
function(add_cmake_test name script)
  add_test(NAME CMake.${name}
           COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DCXX=${CMAKE_CXX_COMPILER}"
                   "-DGENERATOR=${CMAKE_GENERATOR}" "-DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${name}"
                   ${ARGN} -P "${CMAKE_CURRENT_SOURCE_DIR}/${script}")
  set_tests_properties(CMake.${name} PROPERTIES LABELS cmake TIMEOUT 600)
endfunction()

add_cmake_test(EverySpellingOfCudaArchitecturesIsUnderstood architectures.cmake)
if(NOT CMAKE_CROSSCOMPILING AND NOT ACCRUE_SANITIZE)
  add_cmake_test(WarningsCannotBreakADownloadedDependency download.cmake)
endif()
if(ACCRUE_HAS_CUDA)
  set(toolkit "-DNVCC=${CMAKE_CUDA_COMPILER}" "-DHOST=${CMAKE_CUDA_HOST_COMPILER}"
              "-DTOOLKIT=${CUDAToolkit_ROOT}")
  add_cmake_test(CudaArchitecturesReachNvcc cuda_settings.cmake ${toolkit})
  add_cmake_test(AutoGoesOnWithoutAnNvccThatCannotCompile cuda_refusal.cmake ${toolkit})
endif()
