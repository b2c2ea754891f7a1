# A library of its own, so that programs without data parallelism need no MPI.
add_library(accrue_mpi library.cpp mpi_group.cpp)
add_library(accrue::mpi ALIAS accrue_mpi)
accrue_configure_target(accrue_mpi)
target_link_libraries(accrue_mpi PUBLIC accrue PRIVATE MPI::MPI_CXX)
set_target_properties(accrue_mpi PROPERTIES EXPORT_NAME mpi)
