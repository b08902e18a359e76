// The driver's functions for modules and their kernels. No image is interpreted: a kernel is found by its name, and
// runs as host code. tutti's kernels are compiled here from the library's own source.
#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "../../../src/device/kernels.h"
#include "device.hpp"
#include "graph.hpp"
#include "memory.hpp"
#include "stream.hpp"

namespace tutti::gpu_double {
namespace {

namespace code = detail::gpu::code;

/// Every parameter is a pointer or a number, of 64 bits.
using Words = std::vector<std::uint64_t>;

/// Memory that a kernel reads or writes.
struct Footprint {
    std::size_t parameter;  ///< The pointer.
    std::size_t offset;
    std::size_t bytes;
    bool writes;
};

struct HostKernel {
    std::string_view name;
    bool is_tuttis;
    std::size_t parameters;
    void (*run_thread)(const Words&);
    std::vector<Footprint> (*footprints)(const Words&);
};

template <class... Parameters>
constexpr std::size_t count_parameters(void (* /*kernel*/)(Parameters...)) {
    return sizeof...(Parameters);
}

template <class... Parameters>
void call_with_words(void (*kernel)(Parameters...), const Words& words) {
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
        kernel(std::bit_cast<Parameters>(words[Index])...);
    }(std::index_sequence_for<Parameters...>());
}

template <auto Function>
HostKernel host_kernel(std::string_view name, bool is_tuttis, std::vector<Footprint> (*footprints)(const Words&)) {
    return {name, is_tuttis, count_parameters(Function), [](const Words& words) { call_with_words(Function, words); },
            footprints};
}

std::size_t bytes_of_elements(std::uint64_t type, std::uint64_t count) {
    if (type == code::type_float64) return 8 * count;
    return (type == code::type_float32 ? 4 : 2) * count;
}

/// Each of tutti's kernels writes to its first place, and reads from its second.
std::vector<Footprint> two_places(const Words& words, std::size_t written, std::size_t read) {
    return {{0, words[1], written, true}, {2, words[3], read, false}};
}

std::vector<Footprint> scaling_footprints(const Words& words) {
    return two_places(words, bytes_of_elements(words[4], words[6]), bytes_of_elements(words[5], words[6]));
}

std::vector<Footprint> flag_footprints(const Words& words) {
    return two_places(words, sizeof(code::Word), bytes_of_elements(words[4], words[5]));
}

std::vector<Footprint> squaring_footprints(const Words& words) {
    const std::size_t pieces = (words[5] + code::piece_length - 1) / code::piece_length;
    return two_places(words, pieces * code::lane_count * sizeof(double), bytes_of_elements(words[4], words[5]));
}

std::vector<Footprint> adding_footprints(const Words& words) {
    return two_places(words, words[4] * sizeof(double), words[4] * code::lane_count * sizeof(double));
}

/// Stands for a program's own kernel.
void add_one(int* data, std::uint64_t count) {
    if (code::running_thread < count) ++data[code::running_thread];
}

std::vector<Footprint> add_one_footprints(const Words& words) { return {{0, 0, words[1] * sizeof(int), true}}; }

struct LoadedKernel {
    const HostKernel* kernel;
    CUmodule module;
};

struct LoadedModule {
    int device;
    bool is_fatbin;
    std::string text;  ///< Of PTX.
};

struct Modules {
    std::vector<HostKernel> kernels{
        host_kernel<code::scale_floats>("scale_floats", true, scaling_footprints),
        host_kernel<code::scale_doubles>("scale_doubles", true, scaling_footprints),
        host_kernel<code::flag_non_finite>("flag_non_finite", true, flag_footprints),
        host_kernel<code::square_lanes>("square_lanes", true, squaring_footprints),
        host_kernel<code::add_lanes>("add_lanes", true, adding_footprints),
        host_kernel<add_one>("add_one", false, add_one_footprints),
    };
    std::map<CUmodule, LoadedModule> modules;
    std::map<CUfunction, LoadedKernel> functions;
};

/// Unlike the runtime, the driver gives a thread no context by itself.
template <class Body>
CUresult module_call(const char* function, Body body) {
    CUcontext context = nullptr;
    if (const CUresult result = cuCtxGetCurrent(&context); result != CUDA_SUCCESS) return result;
    if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    const Lock lock = enter(function);
    return state().sticky_error != cudaSuccess ? static_cast<CUresult>(state().sticky_error) : body();
}

const LoadedModule& find_module(CUmodule handle) {
    const auto found = the<Modules>().modules.find(handle);
    if (found == the<Modules>().modules.end()) fault("a module is used that has been unloaded, or was never loaded");
    return found->second;
}

const HostKernel& find_function(CUfunction handle) {
    const auto found = the<Modules>().functions.find(handle);
    if (found == the<Modules>().functions.end()) fault("a kernel is launched that no module has given");
    if (find_module(found->second.module).device != current_device())
        fault("a kernel is launched on another device than its module's");
    return *found->second.kernel;
}

void enqueue_host_kernel(Stream& stream, const HostKernel& kernel, std::size_t threads, Words words) {
    std::vector<Access> accesses;
    std::size_t bytes = 0;
    for (const Footprint& footprint : kernel.footprints(words)) {
        if (footprint.bytes == 0) continue;
        std::uint64_t& pointer = words[footprint.parameter];
        const Region region = resolve(std::bit_cast<const void*>(pointer + footprint.offset), footprint.bytes);
        if (region.allocation == nullptr) fault("a kernel is given pageable host memory");
        if (region.on_device() && region.allocation->device != stream.device)
            fault("a kernel is given memory of another device than its stream's");
        pointer = std::bit_cast<std::uint64_t>(region.bytes.data() - footprint.offset);
        accesses.push_back({region, footprint.writes});
        bytes = std::max(bytes, footprint.bytes);
    }
    record_accesses(kernel.name, accesses, stream.clock, stream.next());
    const auto run = [&kernel, threads, words] {
        for (code::running_thread = 0; code::running_thread < threads; ++code::running_thread) kernel.run_thread(words);
    };
    enqueue(stream, {run, {{kernel.name, bytes}}});
}

CUresult launch_function(CUfunction function, std::size_t threads, const Words& words, cudaStream_t stream) {
    if (is_captured(stream))
        return capture(stream, [=](cudaStream_t on) { launch_function(function, threads, words, on); }), CUDA_SUCCESS;
    if (hollow) return CUDA_SUCCESS;
    return module_call("cuLaunchKernel", [&] {
        enqueue_host_kernel(stream_for_work(stream), find_function(function), threads, words);
        return CUDA_SUCCESS;
    });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return module_call(__func__, [&] {
        const auto* const text = static_cast<const char*>(image);
        const bool is_fatbin = std::strncmp(text, "\x50\xed\x55\xba", 4) == 0;
        if (!is_fatbin && std::strstr(text, ".version") == nullptr) return CUDA_ERROR_INVALID_IMAGE;
        *module = new_handle<CUmodule>();
        the<Modules>().modules[*module] = {current_device(), is_fatbin, is_fatbin ? "" : text};
        return CUDA_SUCCESS;
    });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
    return module_call(__func__, [&] {
        const LoadedModule& module = find_module(handle);
        const auto& kernels = the<Modules>().kernels;
        const auto kernel = std::ranges::find(kernels, name, &HostKernel::name);
        if (kernel == kernels.end()) return CUDA_ERROR_NOT_FOUND;
        if (module.is_fatbin ? !kernel->is_tuttis : module.text.find(name) == std::string::npos)
            return CUDA_ERROR_NOT_FOUND;
        *function = new_handle<CUfunction>();
        the<Modules>().functions[*function] = {&*kernel, handle};
        return CUDA_SUCCESS;
    });
}

CUresult cuModuleUnload(CUmodule module) {
    return module_call(__func__, [&] {
        find_module(module);
        the<Modules>().modules.erase(module);
        return CUDA_SUCCESS;
    });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned /*shared_bytes*/, CUstream stream,
                        void** parameters, void** /*extra*/) {
    if (hollow && !is_captured(stream)) return CUDA_SUCCESS;
    if (grid_x == 0 || grid_x >= 1U << 31 || block_x == 0 || block_x > 1024) return CUDA_ERROR_INVALID_VALUE;
    Words words;
    const CUresult result = module_call(__func__, [&] {
        if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1)
            fault("the double runs kernels in one dimension only");
        words.resize(find_function(function).parameters);
        return CUDA_SUCCESS;
    });
    if (result != CUDA_SUCCESS) return result;
    for (std::size_t index = 0; index < words.size(); ++index)
        std::memcpy(&words[index], parameters[index], sizeof(std::uint64_t));
    return launch_function(function, std::size_t{grid_x} * block_x, words, stream);
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tutti::gpu_double
