// The functions that capture a stream into a graph, and launch it.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <map>
#include <utility>

#include "device.hpp"
#include "graph.hpp"
#include "stream.hpp"

namespace tutti::gpu_double {
namespace {

using Graphs = std::map<cudaGraph_t, std::shared_ptr<Graph>>;
using Executables = std::map<cudaGraphExec_t, std::vector<Node>>;

template <class Table>
typename Table::iterator find_graph(typename Table::key_type handle) {
    const auto found = the<Table>().find(handle);
    if (found == the<Table>().end()) fault("a graph is used that has been destroyed, or was never created");
    return found;
}

}  // namespace

bool is_captured(cudaStream_t stream) {
    if (hollow) return false;
    const Lock lock(state().mutex);
    return cuda_status() == cudaSuccess && find_stream(stream).graph != nullptr;
}

void capture(cudaStream_t stream, std::function<void(cudaStream_t)> node) {
    const Lock lock(state().mutex);
    find_stream(stream).graph->nodes.push_back(std::move(node));
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    *status = cudaStreamCaptureStatusNone;
    return stream_call(__func__, [&](Lock&) {
        if (find_stream(stream).graph != nullptr) *status = cudaStreamCaptureStatusActive;
        return cudaSuccess;
    });
}

// The driver's and the runtime's errors have the same numbers.
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** dependencies, size_t* dependency_count) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (hollow) return CUDA_SUCCESS;
    const Lock lock = enter(__func__);
    if (const cudaError_t error = cuda_status(); error != cudaSuccess) return static_cast<CUresult>(error);
    const Graph* captured = find_stream(stream).graph.get();
    if (captured == nullptr) return CUDA_SUCCESS;
    *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id != nullptr) *id = captured->id;
    if (graph != nullptr) *graph = captured->handle;
    if (dependencies != nullptr) *dependencies = nullptr;
    if (dependency_count != nullptr) *dependency_count = 0;
    return CUDA_SUCCESS;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
    std::swap(current, *mode);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode /*mode*/) {
    return runtime_call(__func__, [&](Lock&) {
        static std::uint64_t last_id = 0;
        Stream& stream = find_stream(handle);
        if (stream.kind == Stream::Kind::legacy) return cudaErrorStreamCaptureUnsupported;
        if (stream.graph != nullptr) return cudaErrorIllegalState;
        stream.graph = std::make_shared<Graph>(Graph{new_handle<cudaGraph_t>(), ++last_id});
        return cudaSuccess;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    *graph = nullptr;
    return runtime_call(__func__, [&](Lock&) {
        const std::shared_ptr<Graph> captured = std::exchange(find_stream(stream).graph, nullptr);
        if (captured == nullptr) return cudaErrorIllegalState;
        *graph = captured->handle;
        the<Graphs>()[*graph] = captured;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
    return runtime_call(__func__, [&](Lock&) {
        *executable = new_handle<cudaGraphExec_t>();
        the<Executables>()[*executable] = find_graph<Graphs>(graph)->second->nodes;
        ++state().counters.live_executable_graphs;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return stream_call(__func__, [&](Lock& lock) {
        stream_for_work(stream);
        const std::vector<Node> nodes = find_graph<Executables>(executable)->second;
        lock.unlock();
        for (const Node& node : nodes) node(stream);
        return cudaSuccess;
    });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return runtime_call(__func__, [&](Lock&) {
        the<Executables>().erase(find_graph<Executables>(executable));
        --state().counters.live_executable_graphs;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return runtime_call(__func__, [&](Lock&) {
        the<Graphs>().erase(find_graph<Graphs>(graph));
        return cudaSuccess;
    });
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tutti::gpu_double
