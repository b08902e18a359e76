// The collectives of whichever MPI it is built with.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <type_traits>

#include "sweep.hpp"

namespace comparison {
namespace {

template <class T>
MPI_Datatype datatype_of() {
    if (std::is_same_v<T, float>) return MPI_FLOAT;
    return std::is_same_v<T, double> ? MPI_DOUBLE : MPI_INT32_T;
}

struct MpiSide {
    MPI_Comm world = MPI_COMM_WORLD;
    Place place{.rank = 0, .ranks = 0, .scatters_to_front = true};

    void barrier() const { MPI_Barrier(world); }

    template <class T>
    void repeat(Trial<T>& trial, std::size_t calls) const {
        const void* const in = trial.in_place ? MPI_IN_PLACE : trial.in.data();
        T* const out = trial.out.data();
        const int count = static_cast<int>(trial.out.size());
        const int share = static_cast<int>(trial.share());
        MPI_Datatype type = datatype_of<T>();
        const auto run = [&](const std::function<void()>& call) { repeat_blocking(trial, calls, call); };
        switch (trial.operation) {
        case Operation::allreduce: return run([&] { MPI_Allreduce(in, out, count, type, MPI_SUM, world); });
        case Operation::broadcast: return run([&] { MPI_Bcast(out, count, type, trial.next_root(), world); });
        case Operation::allgather: return run([&] { MPI_Allgather(in, share, type, out, share, type, world); });
        case Operation::alltoall: return run([&] { MPI_Alltoall(in, share, type, out, share, type, world); });
        case Operation::reduce_scatter:
            return run([&] { MPI_Reduce_scatter_block(in, out, share, type, MPI_SUM, world); });
        }
    }
};

}  // namespace
}  // namespace comparison

int main(int count, char** words) {
    using namespace comparison;
    MPI_Init(&count, &words);
    MpiSide side;
    MPI_Comm_rank(side.world, &side.place.rank);
    MPI_Comm_size(side.world, &side.place.ranks);
    sweep_common_type(Settings(Arguments(count, words)), side);
    MPI_Finalize();
}
