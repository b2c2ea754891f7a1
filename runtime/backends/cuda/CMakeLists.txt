# The CUDA back end, which the runtime loads on first use.
add_library(accrue_cuda MODULE card.cpp context.cpp cuda_backend.cpp faults.cpp staging.cpp
            streams.cpp)
accrue_configure_cuda_target(accrue_cuda)
accrue_unity_build(accrue_cuda)
target_link_libraries(accrue_cuda PRIVATE accrue_cuda_kernels Threads::Threads)
target_include_directories(accrue_cuda PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include"
                           "${PROJECT_BINARY_DIR}/runtime/include")
set(machine_code ${accrue_architectures})
if(NOT machine_code)
  set(machine_code ${accrue_lowest_architecture})
endif()
list(FILTER machine_code EXCLUDE REGEX "-virtual$")
list(TRANSFORM machine_code REPLACE "[^0-9]" "")
list(JOIN machine_code "," machine_code)
target_compile_definitions(accrue_cuda PRIVATE "ACCRUE_MACHINE_CODE=${machine_code}")
target_link_options(accrue_cuda PRIVATE LINKER:--no-undefined LINKER:--enable-new-dtags)
set_target_properties(accrue_cuda PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/runtime/accrue>"
  INSTALL_RPATH_USE_LINK_PATH ON)

# CMake puts a link directory into a program's run path, which is where the loader then looks.
add_dependencies(accrue accrue_cuda)
target_link_directories(accrue INTERFACE "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/runtime/accrue>")
