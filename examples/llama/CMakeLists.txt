# A library, so that the tests can link it.
add_library(llama_model STATIC architecture.cpp model.cpp)
accrue_configure_target(llama_model)
accrue_unity_build(llama_model)
target_link_libraries(llama_model PUBLIC lm)

add_executable(llama main.cpp)
accrue_configure_target(llama)
target_link_libraries(llama PRIVATE llama_model)
