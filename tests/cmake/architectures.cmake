# What each request for CUDA architectures comes to, with an nvcc and cards that are only named.
cmake_minimum_required(VERSION 3.22)
include("${ROOT}/cmake/AccrueCudaArchitectures.cmake")

set(known 70 72 75 80 86 87 89 90 100 103 120 121)
set(cmake SOURCE CMAKE_CUDA_ARCHITECTURES)
set(ours SOURCE ACCRUE_CUDA_ARCHITECTURES)

if(DEFINED REFUSED)
  accrue_choose_architectures(ignored NAMED ${REFUSED} SOURCE ${SOURCE} KNOWN ${known} PORTABLE OFF)
  return()
endif()

function(expect expected)
  accrue_choose_architectures(chosen KNOWN ${known} PORTABLE OFF ${ARGN})
  if(NOT chosen STREQUAL expected)
    message(SEND_ERROR "${ARGN}: expected ${expected}, got ${chosen}")
  endif()
endfunction()

function(expect_refusal source entry pattern)
  execute_process(COMMAND "${CMAKE_COMMAND}" "-DROOT=${ROOT}" -DSOURCE=${source} -DREFUSED=${entry}
                          -P "${CMAKE_CURRENT_LIST_FILE}" RESULT_VARIABLE status ERROR_VARIABLE errors)
  string(REGEX REPLACE "[ \n]+" " " errors "${errors}")
  if(status EQUAL 0 OR NOT errors MATCHES "${source} has \"?${entry}.*${pattern}")
    message(SEND_ERROR "${source}=${entry}: expected \"${pattern}\", got ${status} and ${errors}")
  endif()
endfunction()

expect("86" ${cmake} NAMED 86 CARDS 90)
expect("80;90;100" ${cmake} NAMED 100 80 90 80)
expect("80;86-real;90-virtual" ${cmake} NAMED 80-real 86-real 90-virtual)
expect("80-virtual;90" ${cmake} NAMED 80-virtual 90-real 90-virtual)
expect("90-virtual;90a-real;100f" ${cmake} NAMED 90a-real 100f)
expect("70;80" ${cmake} NAMED 52 61-real 70 80)
expect("70;80-real;90-real;100-real;120" ${cmake} NAMED all-major)
expect("70;72-real;75-real;80-real;86-real;87-real;89-real;90-real;100-real;103-real;120;121-real"
       ${cmake} NAMED all)
expect("86;120-real" ${cmake} NAMED native CARDS 120 61 86 86)
expect("80;90-real" ${ours} NAMED 90 80)
expect("80;90-virtual" ${ours} NAMED 80 90-virtual)

# With nothing usable named, the machine's cards decide.
expect("89" ${cmake} CARDS 89 PORTABLE ON)
expect("89" ${cmake} NAMED 52 CARDS 89)
expect("70" ${cmake})
expect("70" ${cmake} NAMED native)
expect("70;75-real;80-real;86-real;89-real;90-real;100-real;120-real" ${cmake} PORTABLE ON)
set(known 75 80 86 87 89 90)
expect("75;80-real;86-real;89-real;90-real" ${cmake} CARDS 61 PORTABLE ON)
expect("75;80-real;90" ${cmake} NAMED all-major)

expect_refusal(CMAKE_CUDA_ARCHITECTURES sm_80 "a list such as")
expect_refusal(CMAKE_CUDA_ARCHITECTURES 8.6 "a list such as")
expect_refusal(CMAKE_CUDA_ARCHITECTURES 85 "compiles only for 70, 72")
expect_refusal(ACCRUE_CUDA_ARCHITECTURES 61 "needs 70 or later")
