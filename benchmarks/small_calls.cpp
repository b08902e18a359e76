// Usage: tutti run -n 2 small_calls allreduce|alltoall|ragged|exchange CALLS
//
// Repeats one call of 8 bytes inside `counted_calls`, so that benchmarks/one-host can count its instructions.
#include <tutti/tutti.hpp>

#include <array>
#include <cstdio>
#include <string>

namespace {

template <class Call>
[[gnu::noinline]] void counted_calls(int calls, Call call) {
    for (int done = 0; done < calls; ++done) call();
}

template <class Call>
void warm_up_and_count(int calls, Call call) {
    for (int done = 0; done < 1000; ++done) call();
    counted_calls(calls, call);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): an error may end the program
    const std::string name = argc == 3 ? argv[1] : "";
    const int calls = argc == 3 ? std::stoi(argv[2]) : 0;
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    const int peer = 1 - world.rank();
    const std::array<float, 2> in{};
    std::array<float, 2> out{};
    const std::array<std::size_t, 2> counts{1, 1};
    if (name == "allreduce") {
        warm_up_and_count(calls, [&] { world.allreduce(in, out).get(); });
    } else if (name == "alltoall") {
        warm_up_and_count(calls, [&] { world.alltoall(in, out).get(); });
    } else if (name == "ragged") {
        warm_up_and_count(calls, [&] { world.alltoall_ragged(in, counts, out, counts).get(); });
    } else if (name == "exchange") {
        warm_up_and_count(calls, [&] {
            tutti::Future<> received = world.receive(out, peer);
            world.send(in, peer).get();
            received.get();
        });
    } else {
        std::fputs("usage: tutti run -n 2 small_calls allreduce|alltoall|ragged|exchange CALLS\n", stderr);
        return 2;
    }
}
