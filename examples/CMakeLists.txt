foreach(example IN ITEMS quickstart custom_op two_devices)
  add_executable(${example} ${example}.cpp)
  accrue_configure_target(${example})
  target_link_libraries(${example} PRIVATE accrue::accrue)
endforeach()

# All but main(), so that the tests can link it.
add_library(fashion_mnist_parts STATIC fashion_mnist/dataset.cpp fashion_mnist/idx.cpp
            fashion_mnist/progress.cpp fashion_mnist/training.cpp)
accrue_configure_target(fashion_mnist_parts)
accrue_unity_build(fashion_mnist_parts)
target_link_libraries(fashion_mnist_parts PUBLIC accrue::accrue ZLIB::ZLIB)

add_executable(fashion_mnist fashion_mnist/main.cpp)
accrue_configure_target(fashion_mnist)
target_link_libraries(fashion_mnist PRIVATE fashion_mnist_parts CLI11::CLI11)
target_link_options(fashion_mnist PRIVATE LINKER:--gc-sections)
# This file only parses flags.
target_compile_options(fashion_mnist PRIVATE $<$<CONFIG:Release>:-Os>)

add_subdirectory(lm)
add_subdirectory(gpt2)
add_subdirectory(llama)
