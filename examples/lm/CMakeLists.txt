# What the GPT-2 and Llama examples share.
add_library(lm STATIC config.cpp files.cpp lora.cpp model.cpp pretrained.cpp program.cpp
            progress.cpp ranks.cpp sample.cpp text.cpp training.cpp)
accrue_configure_target(lm)
accrue_unity_build(lm)
target_link_libraries(lm PUBLIC accrue::accrue PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
if(TARGET accrue::mpi)
  target_link_libraries(lm PRIVATE accrue::mpi)
  target_compile_definitions(lm PRIVATE LM_HAS_MPI)
endif()
if(TARGET accrue::mpi AND TARGET accrue::nccl)
  target_link_libraries(lm PRIVATE accrue::nccl)
  target_compile_definitions(lm PRIVATE LM_HAS_NCCL)
endif()
# The time goes on accrue's kernels, and optimising the two parsers would triple the build's.
target_compile_options(lm PRIVATE -O0)
