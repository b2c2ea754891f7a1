# A project that uses accrue from outside. .ci/run builds it in each supported way, and
# accrue's own tests include it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(TARGET accrue::accrue)
  # Part of accrue's own build.
elseif(USE_ACCRUE_SOURCE)
  add_subdirectory("${USE_ACCRUE_SOURCE}" accrue)
elseif(USE_ACCRUE_GIT)
  include(FetchContent)
  FetchContent_Declare(accrue GIT_REPOSITORY "${USE_ACCRUE_GIT}" GIT_TAG main
                       BINARY_DIR "${PROJECT_BINARY_DIR}/accrue")
  FetchContent_MakeAvailable(accrue)
else()
  find_package(accrue 0.1 REQUIRED)
endif()

enable_testing()

foreach(abi IN ITEMS 0 1)
  add_library(other_library_abi${abi} STATIC other_library.cpp)
  target_compile_definitions(other_library_abi${abi} PUBLIC _GLIBCXX_USE_CXX11_ABI=${abi})
  add_executable(consumer_abi${abi} main.cpp)
  target_link_libraries(consumer_abi${abi} PRIVATE accrue::accrue other_library_abi${abi})
  add_test(NAME Consumer.WorksWithStringAbi${abi} COMMAND consumer_abi${abi})
endforeach()

add_executable(linked_by_name ported/main.cpp)
target_link_libraries(linked_by_name PRIVATE accrue::torch)
add_test(NAME Consumer.LibtorchProgramLearns COMMAND linked_by_name)

add_executable(count_gpus count_gpus.cpp)
target_link_libraries(count_gpus PRIVATE accrue::accrue)

# The compat headers need neither the runtime nor C++20.
add_library(compat_only OBJECT compat_only.cpp)
target_link_libraries(compat_only PRIVATE accrue::compat)

if(PROJECT_IS_TOP_LEVEL)
  # These properties gather what every linked target asks for.
  add_executable(plain EXCLUDE_FROM_ALL main.cpp)
  target_link_libraries(plain PRIVATE accrue::accrue accrue::compat)
  set(imposed "")
  foreach(property IN ITEMS COMPILE_OPTIONS COMPILE_DEFINITIONS LINK_OPTIONS)
    string(APPEND imposed "$<TARGET_PROPERTY:plain,${property}>")
  endforeach()
  string(APPEND imposed "$<FILTER:$<TARGET_PROPERTY:plain,INCLUDE_DIRECTORIES>,EXCLUDE,/include$>"
         "$<FILTER:$<TARGET_PROPERTY:plain,COMPILE_FEATURES>,EXCLUDE,^cxx_std_(17|20)$>")
  add_test(NAME Consumer.GetsNoFlagsFromAccrue COMMAND "${CMAKE_COMMAND}" -E echo "[${imposed}]")
  set_tests_properties(Consumer.GetsNoFlagsFromAccrue PROPERTIES PASS_REGULAR_EXPRESSION "^\\[\\]")
endif()
