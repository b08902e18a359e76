#include <doctest/doctest.h>

#include "support/gpu_double/ranks.hpp"

namespace tutti::gpu_double {
namespace {

cudaGraphExec_t record_graph(const std::function<void(cudaStream_t)>& record) {
    const auto stream = new_stream();
    ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    record(stream);
    cudaGraph_t graph = nullptr;
    ok(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t executable = nullptr;
    ok(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    ok(cudaGraphDestroy(graph));
    ok(cudaStreamDestroy(stream));
    return executable;
}

}  // namespace

TEST_CASE("captured work runs at each launch of its graph, and not before") {
    check_passes(2, [](Rank& own) {
        const auto communicator = own.join();
        int* buffer = upload({1, 5, 7});
        const auto graph = record_graph([&](cudaStream_t stream) {
            ok(launch_sum(communicator, buffer, stream));
            ok(cudaMemcpyAsync(buffer + 1, buffer, 4, cudaMemcpyDefault, stream));
            ok(cudaMemsetAsync(buffer + 2, 0, 4, stream));
        });
        expect(download(buffer, 3) == std::vector{1, 5, 7});
        for (int launch = 0; launch < 3; ++launch) ok(cudaGraphLaunch(graph, nullptr));
        expect(download(buffer, 3) == std::vector{8, 8, 0});

        ok(ncclCommAbort(communicator));
        ok(cudaGraphLaunch(graph, nullptr));
        expect(download(buffer, 1)[0] == 8);
    });
}

TEST_CASE("a graph and its buffers must be live at its launch") {
    check_rule(1, "a graph is used that has been destroyed", [](Rank&, bool wrong) {
        const auto graph = record_graph([](cudaStream_t) {});
        if (wrong) ok(cudaGraphExecDestroy(graph));
        ok(cudaGraphLaunch(graph, nullptr));
    });
    check_rule(1, "has been freed", [](Rank& own, bool wrong) {
        const auto communicator = own.join();
        int* buffer = on_device(1);
        const auto graph = record_graph([&](cudaStream_t stream) { ok(launch_sum(communicator, buffer, stream)); });
        if (wrong) ok(cudaFree(buffer));
        ok(cudaGraphLaunch(graph, nullptr));
    });
}

}  // namespace tutti::gpu_double
