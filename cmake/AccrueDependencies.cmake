# Finds each dependency on the system, and downloads a pinned release of those that are missing.

include(AccrueDownload)

function(accrue_header_only target include_dir)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${include_dir}")
endfunction()

find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(WARNING "accrue: without OpenMP, kernels run on one thread. Clang needs libomp-dev.")
endif()

set(ACCRUE_MPI AUTO CACHE STRING "Build accrue::mpi: ON, OFF, or AUTO if MPI is found")
set(MPI_CXX_FOUND OFF)
set(MPI_CXX_SKIP_MPICXX ON)
if(ACCRUE_MPI STREQUAL "AUTO")
  if(NOT ACCRUE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    find_package(MPI QUIET COMPONENTS CXX)
  endif()
elseif(ACCRUE_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()

if(NOT TARGET Eigen3::Eigen)
  # Eigen takes a lone version to mean that major release only.
  find_package(Eigen3 3.4 QUIET NO_MODULE)
  if(NOT Eigen3_FOUND)
    find_package(Eigen3 5 QUIET NO_MODULE)
  endif()
endif()
if(NOT TARGET Eigen3::Eigen)
  accrue_download(eigen libeigen3-dev
                  https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
                  8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)
  accrue_header_only(Eigen3::Eigen "${source_dir}")
endif()

# A parent project that builds Highway itself has the plain target `hwy`.
if(NOT TARGET hwy::hwy AND NOT TARGET hwy)
  find_package(hwy 1.0.3 QUIET)
  if(NOT hwy_FOUND)
    accrue_download(highway libhwy-dev
                    https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz
                    566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
    accrue_build_download(highway TARGETS hwy TURN_OFF HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES
                          HWY_ENABLE_INSTALL HWY_ENABLE_TESTS)
  endif()
endif()
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

if(ACCRUE_BUILD_TESTS)
  find_package(GTest 1.11 QUIET CONFIG)
  if(NOT TARGET GTest::gmock)
    accrue_download(googletest libgmock-dev
                    https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz
                    81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2)
    accrue_build_download(googletest TURN_OFF INSTALL_GTEST)
  endif()
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  accrue_download(json nlohmann-json3-dev
                  https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
                  d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
  accrue_header_only(nlohmann_json::nlohmann_json "${source_dir}/include")
endif()

# By its header, since Debian's package file hides from a cross build.
if(NOT TARGET dlpack::dlpack)
  find_path(ACCRUE_DLPACK_INCLUDE_DIR dlpack/dlpack.h DOC "The folder that holds dlpack/dlpack.h")
  if(ACCRUE_DLPACK_INCLUDE_DIR)
    accrue_header_only(dlpack::dlpack "${ACCRUE_DLPACK_INCLUDE_DIR}")
  else()
    accrue_download(dlpack libdlpack-dev https://github.com/dmlc/dlpack/archive/refs/tags/v1.3.tar.gz
                    f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f)
    accrue_header_only(dlpack::dlpack "${source_dir}/include")
  endif()
endif()

if(ACCRUE_BUILD_EXAMPLES OR ACCRUE_BUILD_CLI)
  find_package(CLI11 2.1 QUIET)
  if(NOT TARGET CLI11::CLI11)
    accrue_download(cli11 libcli11-dev
                    https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.3.2.tar.gz
                    aac0ab42108131ac5d3344a9db0fdf25c4db652296641955720a4fbe52334e22)
    accrue_header_only(CLI11::CLI11 "${source_dir}/include")
  endif()
endif()

# Sets `accrue_chart_js` to the file that `accrue bench report` puts in its pages, or to nothing.
set(accrue_chart_js "")
if(ACCRUE_BUILD_BENCH)
  find_file(ACCRUE_CHART_JS chart.min.js PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH}
            PATH_SUFFIXES share/javascript/chart.js CMAKE_FIND_ROOT_PATH_BOTH
            DOC "The chart.min.js of Chart.js 3.7 to 3.9")
  set(accrue_chart_js_notice "")
  if(EXISTS "${ACCRUE_CHART_JS}")
    file(READ "${ACCRUE_CHART_JS}" accrue_chart_js_notice LIMIT 1000)
  endif()
  if(accrue_chart_js_notice MATCHES "Chart\\.js v3\\.[7-9]\\.")
    set(accrue_chart_js "${ACCRUE_CHART_JS}")
  else()
    message(WARNING "accrue: `accrue bench report` will not work without Chart.js 3.7 to 3.9, and "
                    "ACCRUE_CHART_JS is '${ACCRUE_CHART_JS}'. Install libjs-chart.js, or set that "
                    "variable to its chart.min.js.")
  endif()
endif()

if(ACCRUE_BUILD_EXAMPLES)
  find_package(ZLIB QUIET)
  if(NOT TARGET ZLIB::ZLIB)
    accrue_download(zlib zlib1g-dev
                    https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
                    9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
    enable_language(C)
    accrue_build_download(zlib TURN_OFF ZLIB_BUILD_EXAMPLES)
    target_include_directories(zlibstatic SYSTEM INTERFACE "${source_dir}"
                               "${PROJECT_BINARY_DIR}/deps/zlib")
    add_library(ZLIB::ZLIB ALIAS zlibstatic)
  endif()
endif()
