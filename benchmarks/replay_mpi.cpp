// Usage: replay_mpi resnet|bert MILLISECONDS sleeping|busy REPEATS
//
// `replay` with MPI_Iallreduce on the same buckets. It lets MPI advance after every tensor, and only sums.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>

#include "replay.hpp"

namespace {

constexpr std::size_t bucket_count = (4 << 20) / sizeof(float);

double time_step(const benchmark::Replay& replay, std::vector<float>& gradients) {
    std::vector<MPI_Request> requests;
    std::size_t sent = 0;
    std::size_t ready = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    replay.backward(replay.seconds, [&](std::size_t index) {
        ready += replay.tensors[index].count;
        if (ready - sent >= bucket_count || index == 0) {
            MPI_Iallreduce(MPI_IN_PLACE, &gradients[sent], static_cast<int>(ready - sent), MPI_FLOAT, MPI_SUM,
                           MPI_COMM_WORLD, &requests.emplace_back());
            sent = ready;
        }
        int are_done = 0;
        MPI_Testall(static_cast<int>(requests.size()), requests.data(), &are_done, MPI_STATUSES_IGNORE);
    });
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime() - start;
}

void run(const benchmark::Replay& replay) {
    std::size_t count = 0;
    for (const benchmark::Tensor& tensor : replay.tensors) count += tensor.count;
    std::vector<float> gradients(count);
    MPI_Bcast(gradients.data(), static_cast<int>(count), MPI_FLOAT, 0, MPI_COMM_WORLD);  // as a trainer starts
    std::vector<double> seconds(replay.repeats);
    for (double& time : seconds) time = time_step(replay, gradients);
    std::ranges::sort(seconds);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) std::printf("%.3f\n", 1e3 * seconds[seconds.size() / 2]);
}

}  // namespace

int main(int count, char** arguments) {
    MPI_Init(&count, &arguments);
    try {
        run(benchmark::Replay({arguments + 1, arguments + count}));
    } catch (const std::exception& error) {
        std::fprintf(stderr, "replay_mpi: %s\n", error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
}
