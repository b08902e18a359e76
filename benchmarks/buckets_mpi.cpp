// Usage: buckets_mpi BYTES REPEATS
//
// Prints the median milliseconds of MPI's allreduce, timed as `buckets 1 BYTES REPEATS` times tutti's.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

int main(int count, char** arguments) {
    if (count != 3) {
        std::fputs("usage: buckets_mpi BYTES REPEATS\n", stderr);
        return 2;
    }
    MPI_Init(&count, &arguments);
    std::vector<float> data(std::stoul(arguments[1]) / sizeof(float));
    std::vector<double> seconds;
    for (int turn = 0; turn <= std::stoi(arguments[2]); ++turn) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        if (turn > 0) seconds.push_back(MPI_Wtime() - start);
    }
    std::ranges::sort(seconds);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) std::printf("%.3f\n", 1e3 * seconds[seconds.size() / 2]);
    MPI_Finalize();
}
