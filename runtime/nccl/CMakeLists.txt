# A library of its own, so that programs without it need no NCCL.
add_library(accrue_nccl nccl_group.cpp)
add_library(accrue::nccl ALIAS accrue_nccl)
accrue_configure_target(accrue_nccl)
target_link_libraries(accrue_nccl PUBLIC accrue PRIVATE NCCL::nccl)
target_include_directories(accrue_nccl SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(accrue_nccl PROPERTIES EXPORT_NAME nccl)
