// The functions that allocate, map, free, copy and set memory.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <cstring>
#include <set>

#include "device.hpp"
#include "memory.hpp"
#include "stream.hpp"

namespace tutti::gpu_double {
namespace {

using Pools = std::set<cudaMemPool_t>;

void check_pool(cudaMemPool_t pool) {
    if (!the<Pools>().contains(pool)) fault("a memory pool is used that has been destroyed, or was never created");
}

cudaError_t allocate_for_program(void** address, std::size_t bytes, bool pinned) {
    *address = nullptr;
    if (bytes == 0) return cudaSuccess;
    const Allocation* allocation = allocate(bytes, current_device(), pinned);
    if (allocation == nullptr) return cudaErrorMemoryAllocation;
    *address = allocation->address;
    return cudaSuccess;
}

/// It may wait for the whole device, but CUDA does not promise that, so the wait orders nothing.
cudaError_t free_for_program(Lock& lock, void* address, bool pinned) {
    const int device = current_device();
    if (address == nullptr) return cudaSuccess;
    note_blocking_call("free");
    Allocation& allocation = retire(address, pinned);
    for (const Use& use : allocation.uses) {
        if (!hollow && !use.moment.observed()) {
            fault("memory is freed while a queued '" + std::string(use.kind) + "' may still use it");
        }
    }
    const cudaError_t result = await(lock, end_of_device(pinned ? device : allocation.device));
    release(allocation);
    return result;
}

bool is_foreign(const Region& region, const Stream& stream) {
    return region.on_device() && region.allocation->device != stream.device;
}

/// The data moves at the end of the modelled time, so that a host that does not wait finds the old bytes.
void enqueue_move(Stream& stream, const Activity& activity, const std::vector<Access>& accesses,
                  std::function<void()> move) {
    record_accesses(activity.kind, accesses, stream.clock, stream.next());
    const Duration duration = time_to_move(activity.bytes, state().settings.copy_bandwidth);
    const auto run = [duration, move = std::move(move)] {
        std::this_thread::sleep_for(duration);
        move();
    };
    enqueue(stream, {run, {activity}});
}

void check_copy(const Region& to, const Region& from, cudaMemcpyKind kind, const Stream& stream) {
    const auto actual = from.on_device() ? (to.on_device() ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost)
                                         : (to.on_device() ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost);
    if (kind != cudaMemcpyDefault && kind != actual) fault("the direction of a copy does not fit its pointers");
    const int foreign = (is_foreign(to, stream) ? 1 : 0) + (is_foreign(from, stream) ? 1 : 0);
    if (foreign > (actual == cudaMemcpyDeviceToDevice ? 1 : 0))
        fault("a copy is given memory of another device than its stream's");
    if (to.bytes.begin() < from.bytes.end() && from.bytes.begin() < to.bytes.end())
        fault("the buffers of a copy overlap");
}

enum class Waiting { synchronous, asynchronous };

cudaError_t copy_for_program(Lock& lock, void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind,
                             cudaStream_t handle, Waiting waiting) {
    Stream& stream = stream_for_work(handle);
    if (bytes == 0) return cudaSuccess;
    const Region to = resolve(target, bytes);
    const Region from = resolve(source, bytes);
    check_copy(to, from, kind, stream);
    const char* name = to.on_device() ? (from.on_device() ? "copy on device" : "copy to device")
                                      : (from.on_device() ? "copy to host" : "copy on host");
    const Clock before = stream.clock;
    enqueue_move(stream, {name, bytes}, {{from, false}, {to, true}},
                 [=] { std::memcpy(to.bytes.data(), from.bytes.data(), bytes); });

    const bool pageable = to.allocation == nullptr || from.allocation == nullptr;
    if (pageable && waiting == Waiting::asynchronous) ++state().counters.pageable_async_copies;
    if (!pageable && (waiting == Waiting::asynchronous || (to.on_device() && from.on_device()))) return cudaSuccess;
    if (!pageable || !to.on_device()) return synchronize(lock, stream.clock);
    // From pageable memory, CUDA promises only that the source has been read: the device may get the data later.
    const cudaError_t result = await(lock, Clock(stream.clock));
    return result == cudaSuccess && waiting == Waiting::synchronous ? query(before) : result;
}

cudaError_t set_for_program(void* target, int value, std::size_t bytes, cudaStream_t handle) {
    Stream& stream = stream_for_work(handle);
    if (bytes == 0) return cudaSuccess;
    const Region to = resolve(target, bytes);
    if (to.allocation == nullptr) fault("a memset is given pageable host memory");
    if (is_foreign(to, stream)) fault("a memset is given memory of another device than its stream's");
    enqueue_move(stream, {"memset", bytes}, {{to, true}}, [=] { std::memset(to.bytes.data(), value, bytes); });
    return cudaSuccess;
}

/// In stream order, allocating and freeing are writes to the whole.
void enqueue_lifetime(Stream& stream, const char* kind, Allocation& allocation, std::function<void()> run) {
    record_accesses(kind, {{{&allocation, allocation.storage}, true}}, stream.clock, stream.next());
    enqueue(stream, {std::move(run)});
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaMalloc(void** address, size_t bytes) {
    return runtime_call(__func__, [&](Lock&) { return allocate_for_program(address, bytes, false); });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
    return runtime_call(__func__, [&](Lock&) { return allocate_for_program(address, bytes, true); });
}

cudaError_t cudaMallocHost(void** address, size_t bytes) { return cudaHostAlloc(address, bytes, cudaHostAllocDefault); }

cudaError_t cudaMallocManaged(void** address, size_t bytes, unsigned /*flags*/) {
    return runtime_call(__func__, [&](Lock&) {
        const cudaError_t result = allocate_for_program(address, bytes, false);
        if (Allocation* allocation = allocation_at(*address)) {
            allocation->managed = true;
            *address = allocation->address = allocation->storage.data();
        }
        return result;
    });
}

cudaError_t cudaFree(void* address) {
    return runtime_call(__func__, [&](Lock& lock) { return free_for_program(lock, address, false); });
}

cudaError_t cudaFreeHost(void* address) {
    return runtime_call(__func__, [&](Lock& lock) { return free_for_program(lock, address, true); });
}

cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t stream) {
    return runtime_call(__func__, [&](Lock&) {
        const cudaError_t result = allocate_for_program(address, bytes, false);
        if (Allocation* allocation = allocation_at(*address)) {
            static const auto default_pool = new_handle<cudaMemPool_t>();
            allocation->pool = default_pool;
            if (!hollow) enqueue_lifetime(stream_for_work(stream), "allocation", *allocation, [] {});
        }
        return result;
    });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
    return runtime_call(__func__, [&](Lock&) {
        if (properties->allocType != cudaMemAllocationTypePinned) return cudaErrorInvalidValue;
        if (properties->location.type != cudaMemLocationTypeDevice || properties->location.id != current_device())
            fault("the double has pools on the current device only");
        the<Pools>().insert(*pool = new_handle<cudaMemPool_t>());
        return cudaSuccess;
    });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    return runtime_call(__func__, [&](Lock&) {
        check_pool(pool);
        the<Pools>().erase(pool);
        return cudaSuccess;
    });
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
    {
        const Lock lock = enter(__func__);
        check_pool(pool);
    }
    return cudaMallocAsync(address, bytes, stream);
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
    return runtime_call(__func__, [&](Lock&) {
        if (address == nullptr) return cudaSuccess;
        Allocation& allocation = retire(address, false);
        if (hollow) {
            release(allocation);
        } else {
            enqueue_lifetime(stream_for_work(stream), "free", allocation, [&allocation] {
                const Lock lock(state().mutex);
                release(allocation);
            });
        }
        return cudaSuccess;
    });
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
    return runtime_call(__func__, [&](Lock&) {
        *total = state().settings.memory_limit;
        *available = *total - std::min(*total, bytes_in_use(current_device()));
        return cudaSuccess;
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    return runtime_call(__func__, [&](Lock&) {
        const Allocation* allocation = allocation_at(address);
        *attributes = {};
        attributes->device = cudaInvalidDeviceId;
        if (allocation == nullptr || allocation->pinned || allocation->managed)
            attributes->hostPointer = const_cast<void*>(address);
        if (allocation == nullptr) return cudaSuccess;
        attributes->type = allocation->pinned    ? cudaMemoryTypeHost
                           : allocation->managed ? cudaMemoryTypeManaged
                                                 : cudaMemoryTypeDevice;
        attributes->device = allocation->device;
        attributes->devicePointer = const_cast<void*>(address);
        return cudaSuccess;
    });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values, CUdeviceptr address) {
    const Lock lock = enter(__func__);
    if (const cudaError_t status = cuda_status(); status != cudaSuccess) return static_cast<CUresult>(status);
    static const Allocation none;
    const Allocation* const found = allocation_at(std::bit_cast<const void*>(address));
    const Allocation& allocation = found != nullptr ? *found : none;
    const auto start = std::bit_cast<CUdeviceptr>(allocation.address);
    const bool is_mapped = address - start < allocation.mapped.value_or(allocation.storage.size());
    const bool has_context = is_mapped && allocation.pool == nullptr && !allocation.mapped;
    const unsigned type = allocation.pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    for (unsigned index = 0; index < count; ++index) {
        const auto give = [&]<class Value>(Value value) { *static_cast<Value*>(values[index]) = value; };
        switch (names[index]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: give(is_mapped ? type : 0); break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: give(allocation.managed); break;
        case CU_POINTER_ATTRIBUTE_MAPPED: give(is_mapped); break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: give(allocation.device); break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: give(start); break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: give(allocation.storage.size()); break;
        case CU_POINTER_ATTRIBUTE_CONTEXT: give(has_context ? context_of(allocation.device) : nullptr); break;
        case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: give(allocation.pool); break;
        default: fault("the double does not know this attribute of a pointer");
        }
    }
    return CUDA_SUCCESS;
}

// A reserved range has its storage from the start, so the handles of physical memory stand for nothing.

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t /*alignment*/, CUdeviceptr /*wish*/,
                             unsigned long long /*flags*/) {
    const Lock lock = enter(__func__);
    Allocation* const range = allocate(bytes, current_device(), false);
    if (range == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
    range->mapped = 0;
    *address = std::bit_cast<CUdeviceptr>(range->address);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t /*offset*/, CUmemGenericAllocationHandle /*memory*/,
                  unsigned long long /*flags*/) {
    const Lock lock = enter(__func__);
    Allocation* const range = allocation_at(std::bit_cast<const void*>(address));
    if (range == nullptr || range->mapped != address - std::bit_cast<CUdeviceptr>(range->address))
        fault("the double maps a reserved range only from its start, and without gaps");
    *range->mapped += bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t /*bytes*/) {
    return static_cast<CUresult>(cudaFree(std::bit_cast<void*>(address)));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long) {
    return CUDA_SUCCESS;
}
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) { return CUDA_SUCCESS; }
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }
CUresult cuMemUnmap(CUdeviceptr, size_t) { return CUDA_SUCCESS; }

cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
    return stream_call(__func__, [&](Lock& lock) {
        return copy_for_program(lock, target, source, bytes, kind, nullptr, Waiting::synchronous);
    });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    if (is_captured(stream)) {
        capture(stream, [=](cudaStream_t on) { cudaMemcpyAsync(target, source, bytes, kind, on); });
        return cudaSuccess;
    }
    return stream_call(__func__, [&](Lock& lock) {
        return copy_for_program(lock, target, source, bytes, kind, stream, Waiting::asynchronous);
    });
}

cudaError_t cudaMemset(void* target, int value, size_t bytes) {
    return stream_call(__func__, [&](Lock& lock) {
        const cudaError_t result = set_for_program(target, value, bytes, nullptr);
        if (bytes == 0 || resolve(target, bytes).on_device()) return result;
        return synchronize(lock, find_stream(nullptr).clock);
    });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
    if (is_captured(stream)) {
        capture(stream, [=](cudaStream_t on) { cudaMemsetAsync(target, value, bytes, on); });
        return cudaSuccess;
    }
    return stream_call(__func__, [&](Lock&) { return set_for_program(target, value, bytes, stream); });
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tutti::gpu_double
