// tutti with default settings. Its collectives are awaited from a coroutine, and the patterns block in `get()`.
// Beside the settings it takes `mapped=0|1`.
#include <tutti/tutti.hpp>

#include <dlfcn.h>

#include <array>
#include <exception>

#include "patterns.hpp"

namespace comparison {
namespace {

template <class T, class Start>
tutti::Task<> await_each(const Trial<T>& trial, std::size_t calls, Start start) {
    for (std::size_t done = 0; done < calls; ++done) {
        trial.refresh();
        co_await start();
    }
}

struct TuttiSide {
    tutti::Runtime runtime;
    tutti::ProcessSet world = runtime.world();
    Place place{world.rank(), world.size()};
    tutti::Future<> started;

    void barrier() const { world.barrier().get(); }

    template <class T>
    void repeat(Trial<T>& trial, std::size_t calls) {
        const std::span<const T> in = trial.in;
        const std::span<T> out = trial.out;
        const auto run = [&](auto start) { runtime.run(await_each(trial, calls, start)); };
        switch (trial.operation) {
        case Operation::allreduce: return run([&] { return world.allreduce(in, out); });
        case Operation::broadcast: return run([&] { return world.broadcast(out, {.root = trial.next_root()}); });
        case Operation::allgather: return run([&] { return world.allgather(in, out); });
        case Operation::alltoall: return run([&] { return world.alltoall(in, out); });
        case Operation::reduce_scatter: return run([&] { return world.reduce_scatter(in, out); });
        default: return repeat_pattern(*this, trial, calls);
        }
    }

    template <class T>
    void allreduce(const Trial<T>& trial) const {
        world.allreduce(trial.in, trial.out).get();
    }

    template <class T>
    void start_allreduce(const Trial<T>& trial) {
        started = world.allreduce(trial.in, trial.out);
    }

    void finish_allreduce() { started.get(); }

    template <class T>
    void alltoall_ragged(const Trial<T>& trial) const {
        const std::array counts{trial.share(), trial.share()};
        world.alltoall_ragged(trial.in, counts, trial.out, counts).get();
    }

    template <class T>
    void send(const Trial<T>& trial, int tag) const {
        world.send(trial.in, place.other(), {.tag = tag}).get();
    }

    template <class T>
    void receive(const Trial<T>& trial, int tag) const {
        world.receive(trial.out, place.other(), {.tag = tag}).get();
    }

    template <class T>
    void exchange(const Trial<T>& trial) const {
        tutti::Future<> arrival = world.receive(trial.out, place.other());
        send(trial, 0);
        arrival.get();
    }
};

template <template <class> class Vector>
void sweep_any_type(const Settings& settings, TuttiSide& side) {
    if (settings.type == "float16") return sweep<Vector<tutti::float16>>(settings, side);
    if (settings.type == "bfloat16") return sweep<Vector<tutti::bfloat16>>(settings, side);
    sweep_common_type<Vector>(settings, side);
}

/// A job on one host loads none.
void print_loaded_ucx() {
    void* const library = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return;
    const auto version = reinterpret_cast<const char* (*)()>(dlsym(library, "ucp_get_version_string"));
    if (version != nullptr) std::printf("loaded UCX %s\n", version());
}

}  // namespace
}  // namespace comparison

int main(int count, char** words) try {
    using namespace comparison;
    const Arguments arguments(count, words);
    const Settings settings(arguments);
    TuttiSide side;
    if (arguments.number("mapped") != 0) {
        sweep_any_type<tutti::MappedVector>(settings, side);
    } else {
        sweep_any_type<PlainVector>(settings, side);
    }
    if (side.place.rank == 0) print_loaded_ucx();
} catch (const std::exception& error) {
    comparison::fail(error.what());
}
