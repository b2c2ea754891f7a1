# All but main(), so that the tests can link it.
add_library(gpt2_parts STATIC config.cpp files.cpp model.cpp pretrained.cpp text.cpp training.cpp)
accrue_configure_target(gpt2_parts)
accrue_unity_build(gpt2_parts)
target_link_libraries(gpt2_parts PUBLIC accrue::accrue PRIVATE nlohmann_json::nlohmann_json)

add_executable(gpt2 main.cpp)
accrue_configure_target(gpt2)
target_link_libraries(gpt2 PRIVATE gpt2_parts CLI11::CLI11)

# These only parse, and optimising their libraries would triple the time they take to compile.
set_source_files_properties(config.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0)
