# Turns a request for CUDA architectures into the code that the back end is built with.

# Sets `result` to the architectures from 70 on that `nvcc` compiles for, oldest first.
function(accrue_known_architectures result nvcc)
  execute_process(COMMAND "${nvcc}" --list-gpu-arch OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(FILTER known INCLUDE REGEX "^([7-9].|1..)$")
  list(REMOVE_DUPLICATES known)
  list(SORT known COMPARE NATURAL)
  set(${result} "${known}" PARENT_SCOPE)
endfunction()

# Sets `result` to the architectures of this machine's cards.
function(accrue_local_architectures result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE cards RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(cards "")
  endif()
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${cards}")
  string(REPLACE "." "" cards "${cards}")
  set(${result} "${cards}" PARENT_SCOPE)
endfunction()

# Sets `result` to machine code for each of the further arguments that is in the list `known`.
function(accrue_machine_code_for result known)
  set(code "")
  foreach(architecture IN LISTS known)
    if(architecture IN_LIST ARGN)
      list(APPEND code ${architecture}-real)
    endif()
  endforeach()
  set(${result} "${code}" PARENT_SCOPE)
endfunction()

# Sets `result` to the code for a build that names no architecture.
function(accrue_default_architectures result known cards portable)
  accrue_machine_code_for(code "${known}" ${cards})
  if(NOT code AND portable)
    accrue_machine_code_for(code "${known}" 70 75 80 86 89 90 100 120)
  elseif(NOT code)
    list(GET known 0 code)
  endif()
  set(${result} "${code}" PARENT_SCOPE)
endfunction()

# Sets `result` to what `all` or `all-major` means to nvcc, from 70 on.
function(accrue_all_architectures result word known)
  list(GET known 0 oldest)
  set(majors ${known})
  list(FILTER majors INCLUDE REGEX "0$")
  list(GET majors -1 newest_major)
  if(word STREQUAL "all-major")
    set(known ${oldest} ${majors})
  endif()
  list(TRANSFORM known APPEND -real)
  set(${result} ${known} ${newest_major}-virtual PARENT_SCOPE)
endfunction()

# accrue_choose_architectures(<result> NAMED <entries>... SOURCE <the setting that names them>
#                             KNOWN <numbers>... CARDS <numbers>... PORTABLE <bool>)
#
# Takes every spelling of CMake's CUDA_ARCHITECTURES, and sets `result` to a list for that property.
# The list starts with the lowest architecture and always has its PTX: the back end accepts every
# card from that one on, and relies on the driver to compile for those without machine code.
function(accrue_choose_architectures result)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;PORTABLE" "NAMED;KNOWN;CARDS")
  set(entries "")
  foreach(entry IN LISTS arg_NAMED)
    if(entry MATCHES "^all(-major)?$")
      accrue_all_architectures(entry ${entry} "${arg_KNOWN}")
    elseif(entry STREQUAL "native")
      accrue_machine_code_for(entry "${arg_KNOWN}" ${arg_CARDS})
      if(NOT entry)
        message(WARNING "accrue: ${arg_SOURCE} is \"native\", but this machine has no card that "
                        "both accrue and this nvcc support. Using the default architectures.")
      endif()
    elseif(NOT entry MATCHES "^([1-9][0-9]+)[af]?(-real|-virtual)?$")
      message(FATAL_ERROR "accrue: ${arg_SOURCE} has \"${entry}\", but must be native, all, "
                          "all-major or a list such as 80;86-real;90-virtual.")
    elseif(CMAKE_MATCH_1 LESS 70)
      # A parent project may build its own kernels for older cards.
      if(arg_SOURCE STREQUAL "ACCRUE_CUDA_ARCHITECTURES")
        message(FATAL_ERROR "accrue: ${arg_SOURCE} has ${entry}, but accrue needs 70 or later.")
      endif()
      message(STATUS "accrue: leaving out ${entry} of ${arg_SOURCE}, as accrue needs 70 or later")
      continue()
    elseif(NOT CMAKE_MATCH_1 IN_LIST arg_KNOWN)
      list(JOIN arg_KNOWN ", " known)
      message(FATAL_ERROR "accrue: ${arg_SOURCE} has ${entry}, but this nvcc compiles only for "
                          "${known}.")
    elseif(arg_SOURCE STREQUAL "ACCRUE_CUDA_ARCHITECTURES" AND NOT CMAKE_MATCH_2)
      string(APPEND entry -real)
    endif()
    list(APPEND entries ${entry})
  endforeach()
  if(NOT entries)
    accrue_default_architectures(entries "${arg_KNOWN}" "${arg_CARDS}" "${arg_PORTABLE}")
  endif()

  list(SORT entries COMPARE NATURAL)
  string(REGEX MATCH "^[0-9]+" lowest "${entries}")
  list(PREPEND entries ${lowest}-virtual)

  # One entry for each architecture. Without a suffix, it stands for both kinds of code.
  list(TRANSFORM entries REPLACE "-.*" "" OUTPUT_VARIABLE names)
  list(REMOVE_DUPLICATES names)
  set(chosen "")
  foreach(name IN LISTS names)
    if(name IN_LIST entries OR (${name}-real IN_LIST entries AND ${name}-virtual IN_LIST entries))
      list(APPEND chosen ${name})
    elseif(${name}-real IN_LIST entries)
      list(APPEND chosen ${name}-real)
    else()
      list(APPEND chosen ${name}-virtual)
    endif()
  endforeach()
  set(${result} "${chosen}" PARENT_SCOPE)
endfunction()
