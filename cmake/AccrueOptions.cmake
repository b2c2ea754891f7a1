# Build options, and the settings that every target of this project shares.

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, the examples and the accrue program" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(accrue_extras ${BUILD_TESTING})
else()
  set(accrue_extras OFF)
endif()

option(ACCRUE_BUILD_TESTS "Build the tests" ${accrue_extras})
option(ACCRUE_BUILD_EXAMPLES "Build the examples" ${accrue_extras})
option(ACCRUE_BUILD_CLI "Build the accrue program" ${accrue_extras})
option(ACCRUE_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(ACCRUE_UNITY_BUILD "Compile related source files as one" ON)
option(ACCRUE_WERROR "Treat warnings as errors" OFF)
set(ACCRUE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
# It counts allocations by replacing malloc, as a sanitizer does.
include(CMakeDependentOption)
cmake_dependent_option(ACCRUE_BUILD_BENCH "Give the accrue program its bench command" ON
                       "ACCRUE_BUILD_CLI;NOT ACCRUE_SANITIZE" OFF)

# Applies the project's language level, warnings and sanitizers. None of it reaches a consumer,
# except that a sanitized library needs the sanitizer's run-time library.
function(accrue_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A parent's CMAKE_UNITY_BUILD would join files that cannot be joined, such as Highway's.
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON
                        UNITY_BUILD OFF)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
               $<$<BOOL:${ACCRUE_WERROR}>:-Werror>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
  # A parent project that chose no build type should still get fast kernels.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3>)
  if(ACCRUE_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${ACCRUE_SANITIZE}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${ACCRUE_SANITIZE})
  endif()
endfunction()

# For the library's own code. A static library exports only what kernels/shared.h describes.
function(accrue_hide_symbols target)
  if(NOT BUILD_SHARED_LIBS)
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden
                          VISIBILITY_INLINES_HIDDEN ON)
  endif()
  # GCC's unique symbols are shared even under RTLD_LOCAL, and keep dlclose from unloading.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>")
endfunction()

# accrue_unity_build(<target> [<group> <regex>]...), after accrue_configure_target.
#
# Compiles the target's .cpp files as one, because most of a file's time goes on its headers. With
# groups, each file joins the first group whose regex matches its path, and one that matches none is
# compiled alone. So is a file with flags of its own. File-local names must differ within a group.
function(accrue_unity_build target)
  if(NOT ACCRUE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  # GCC stops inlining once a large unit has grown by 40%, which slows small operations by a tenth.
  # It also warns of anonymous-namespace members in any class that is outside the main file.
  set(gcc_flags $<$<NOT:$<CONFIG:Debug>>:--param=inline-unit-growth=200> -Wno-subobject-linkage)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:${gcc_flags}>")
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  while(ARGN)
    list(POP_FRONT ARGN group pattern)
    set(members ${sources})
    list(FILTER members INCLUDE REGEX "${pattern}")
    list(FILTER sources EXCLUDE REGEX "${pattern}")
    set_property(SOURCE ${members} PROPERTY UNITY_GROUP ${group})
    set_property(TARGET ${target} PROPERTY UNITY_BUILD_MODE GROUP)
  endwhile()
endfunction()

# Without these settings, ccache refuses to cache a precompiled header or its users.
function(accrue_cache_precompiled_header target)
  if(CMAKE_CXX_COMPILER_LAUNCHER MATCHES "ccache")
    set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
                 env CCACHE_SLOPPINESS=pch_defines,time_macros ${CMAKE_CXX_COMPILER_LAUNCHER})
    target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>"
                           "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  endif()
endfunction()
