// Makes Open MPI claim a patch release whose number only begins with that of the real one.
#include <mpi.h>

#include <cstdio>

int PMPI_Get_library_version(char* version, int* length) {
    *length = std::sprintf(version, "Open MPI v%d.%d.%d0, package: other", OMPI_MAJOR_VERSION,
                           OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
    return MPI_SUCCESS;
}
