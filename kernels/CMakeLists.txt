# Object files that become part of the one accrue library.
add_library(accrue_kernels OBJECT)
accrue_configure_target(accrue_kernels)
target_include_directories(accrue_kernels PUBLIC "${PROJECT_SOURCE_DIR}/runtime/include")
target_link_libraries(accrue_kernels PRIVATE hwy::hwy Eigen3::Eigen)
