# Downloads and builds a pinned release of a dependency.

include(FetchContent)

option(ACCRUE_DOWNLOAD "Download dependencies that the system lacks" ON)

# Unpacks a release and sets `source_dir` in the caller. Its own build is not run.
function(accrue_download name debian_package url sha256)
  if(NOT ACCRUE_DOWNLOAD)
    message(FATAL_ERROR "accrue needs ${name}, which was not found. Install it (${debian_package} "
                        "on Debian and Ubuntu), or configure with -DACCRUE_DOWNLOAD=ON.")
  endif()
  message(STATUS "accrue: ${name} (${debian_package}) is not installed; using ${url}")
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  FetchContent_Declare(accrue_${name} URL "${url}" URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(accrue_${name})
  set(source_dir "${accrue_${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

# Adds the build of the release in `source_dir`: static, not installed, and with its headers exempt
# from our warnings.
function(accrue_build_download name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "TARGETS;TURN_OFF")
  # These variables then win over the dependency's options without touching the cache.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  foreach(option IN ITEMS BUILD_SHARED_LIBS BUILD_TESTING ${arg_TURN_OFF})
    set(${option} OFF)
  endforeach()
  # Old releases declare a CMake version that new ones warn about or refuse.
  set(CMAKE_POLICY_DEFAULT_CMP0048 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
  # Some releases make warnings errors, and cannot know those of a compiler that came after them.
  string(APPEND CMAKE_CXX_FLAGS " -w")
  string(APPEND CMAKE_C_FLAGS " -w")
  add_subdirectory("${source_dir}" "${PROJECT_BINARY_DIR}/deps/${name}" EXCLUDE_FROM_ALL)
  foreach(target IN LISTS arg_TARGETS)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES
                 "$<BUILD_INTERFACE:$<TARGET_PROPERTY:${target},INTERFACE_INCLUDE_DIRECTORIES>>")
  endforeach()
endfunction()
