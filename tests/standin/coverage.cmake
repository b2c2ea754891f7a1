# cmake -DFOLDER=<folder> -P coverage.cmake
#
# Fails unless each kernel was run by one of the processes that had STANDIN_COVERAGE=<folder>.
cmake_minimum_required(VERSION 3.22)

file(GLOB reports "${FOLDER}/kernels-*")
if(NOT FOLDER OR NOT reports)
  message(FATAL_ERROR "No process has listed its kernels in '${FOLDER}'")
endif()

set(ran "")
set(idle "")
foreach(report IN LISTS reports)
  foreach(state IN ITEMS ran idle)
    file(STRINGS "${report}" lines REGEX "^${state} ")
    list(TRANSFORM lines REPLACE "^${state} " "")
    list(APPEND ${state} ${lines})
    list(REMOVE_DUPLICATES ${state})
  endforeach()
endforeach()

list(REMOVE_ITEM idle ${ran})
# CUB only asks for this kernel's attributes.
list(FILTER idle EXCLUDE REGEX "cub::.*EmptyKernel<")
# Older releases of CUB also compile the sort that it uses below capability 6.0.
list(FILTER idle EXCLUDE REGEX "cub::.*RadixSort(Upsweep|Downsweep|ScanBins)Kernel<")
list(LENGTH ran ran_count)
list(LENGTH idle idle_count)
if(idle_count GREATER 0)
  list(SORT idle)
  list(JOIN idle "\n  " names)
  message(FATAL_ERROR "${ran_count} kernels ran, and these ${idle_count} did not:\n  ${names}")
endif()
message(STATUS "All ${ran_count} kernels ran")
