// The collectives and messages of whichever MPI it is built with.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <array>
#include <type_traits>

#include "patterns.hpp"

namespace comparison {
namespace {

template <class T>
MPI_Datatype datatype_of() {
    if (std::is_same_v<T, float>) return MPI_FLOAT;
    return std::is_same_v<T, double> ? MPI_DOUBLE : MPI_INT32_T;
}

template <class T>
int count_of(std::span<T> data) {
    return static_cast<int>(data.size());
}

struct MpiSide {
    MPI_Comm world = MPI_COMM_WORLD;
    Place place{.rank = 0, .ranks = 0, .scatters_to_front = true};
    MPI_Request started = MPI_REQUEST_NULL;

    void barrier() const { MPI_Barrier(world); }

    template <class T>
    void repeat(Trial<T>& trial, std::size_t calls) {
        const void* const in = trial.in_place ? MPI_IN_PLACE : trial.in.data();
        T* const out = trial.out.data();
        const int count = count_of(trial.out);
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
        default: return repeat_pattern(*this, trial, calls);
        }
    }

    template <class T>
    void allreduce(const Trial<T>& trial) const {
        MPI_Allreduce(trial.in.data(), trial.out.data(), count_of(trial.in), datatype_of<T>(), MPI_SUM, world);
    }

    template <class T>
    void start_allreduce(const Trial<T>& trial) {
        MPI_Iallreduce(trial.in.data(), trial.out.data(), count_of(trial.in), datatype_of<T>(), MPI_SUM, world,
                       &started);
    }

    void finish_allreduce() { MPI_Wait(&started, MPI_STATUS_IGNORE); }

    template <class T>
    void alltoall_ragged(const Trial<T>& trial) const {
        const int share = static_cast<int>(trial.share());
        const std::array counts{share, share};
        const std::array starts{0, share};
        MPI_Alltoallv(trial.in.data(), counts.data(), starts.data(), datatype_of<T>(), trial.out.data(), counts.data(),
                      starts.data(), datatype_of<T>(), world);
    }

    template <class T>
    void send(const Trial<T>& trial, int tag) const {
        MPI_Send(trial.in.data(), count_of(trial.in), datatype_of<T>(), place.other(), tag, world);
    }

    template <class T>
    void receive(const Trial<T>& trial, int tag) const {
        MPI_Recv(trial.out.data(), count_of(trial.out), datatype_of<T>(), place.other(), tag, world, MPI_STATUS_IGNORE);
    }

    template <class T>
    void exchange(const Trial<T>& trial) const {
        std::array<MPI_Request, 2> both{};
        MPI_Irecv(trial.out.data(), count_of(trial.out), datatype_of<T>(), place.other(), 0, world, &both.front());
        MPI_Isend(trial.in.data(), count_of(trial.in), datatype_of<T>(), place.other(), 0, world, &both.back());
        MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE);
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
