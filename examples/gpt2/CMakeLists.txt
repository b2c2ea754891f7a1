# A library, so that the tests can link it.
add_library(gpt2_model STATIC model.cpp)
accrue_configure_target(gpt2_model)
target_link_libraries(gpt2_model PUBLIC lm)

add_executable(gpt2 main.cpp)
accrue_configure_target(gpt2)
target_link_libraries(gpt2 PRIVATE gpt2_model)
