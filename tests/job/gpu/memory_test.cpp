// A program's own kernels around the calls, on each kind of device memory.
#include <cuda.h>

#include <bit>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

constexpr const char* add_one_ptx = R"(
.version 7.0
.target sm_70
.address_size 64

.visible .entry add_one(.param .u64 data, .param .u64 count)
{
    .reg .pred %past;
    .reg .b32 %block, %width, %thread, %value;
    .reg .b64 %address, %limit, %index, %offset;

    ld.param.u64 %address, [data];
    ld.param.u64 %limit, [count];
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %index, %thread;
    mad.wide.u32 %index, %block, %width, %index;
    setp.ge.u64 %past, %index, %limit;
    @%past bra done;
    shl.b64 %offset, %index, 2;
    add.u64 %address, %address, %offset;
    ld.u32 %value, [%address];
    add.s32 %value, %value, 1;
    st.u32 [%address], %value;
done:
    ret;
}
)";

template <class Function, class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
    REQUIRE_MESSAGE(function(arguments...) == CUDA_SUCCESS, std::string(name));
}

/// Loaded for good, in the current context.
CUfunction load_add_one() {
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    call_driver<decltype(cuModuleLoadData)>("cuModuleLoadData", &module, add_one_ptx);
    call_driver<decltype(cuModuleGetFunction)>("cuModuleGetFunction", &kernel, module, "add_one");
    return kernel;
}

void add_one(const cuda::Span<int>& span) {
    static const CUfunction kernel = load_add_one();
    int* data = span.data();
    std::uint64_t count = span.size();
    std::array<void*, 2> arguments{&data, &count};
    call_driver<decltype(cuLaunchKernel)>("cuLaunchKernel", kernel, (count + 255) / 256, 1, 1, 256, 1, 1, 0,
                                          span.stream(), arguments.data(), nullptr);
}

constexpr std::size_t memory_count = 700'001;
constexpr std::size_t memory_bytes = memory_count * sizeof(int);

/// Kernels and calls follow one another on each route, and the host waits for none of them until the end.
void alternate_with_kernels(const GpuJob& job, void* memory) {
    const cuda::Span<int> data(static_cast<int*>(memory), memory_count, job.stream);
    require_cuda(cudaMemsetAsync(memory, 0, memory_bytes, job.stream));
    std::vector<Future<>> calls;
    const auto then = [&](Future<> call) {
        job.hand_over(calls.emplace_back(std::move(call))).get();
        add_one(data);
    };
    add_one(data);
    int expected = 1;
    for (const Op op : {Op::sum, Op::sum, Op::bit_or, Op::sum}) {
        then(job.world.allreduce(data, {.op = op}));
        expected = expected * (op == Op::sum ? job.size : 1) + 1;
    }
    if (job.size > 1 && job.rank < 2) {
        if (job.rank == 0) add_one(data);
        then(job.rank == 0 ? job.world.send(data, 1) : job.world.receive(data, 0));
        expected += 2;
    }
    for (Future<>& call : calls) call.get();

    std::vector<int> found(memory_count);
    require_cuda(cudaMemcpyAsync(found.data(), memory, memory_bytes, cudaMemcpyDefault, job.stream));
    finish_stream(job.stream);
    CHECK(is_same(found, std::vector(memory_count, expected)));
}

/// The last rank's span is one element longer than the `bytes` at `memory` allow.
void expect_overrun(const GpuJob& job, void* memory, std::size_t bytes) {
    GpuJob::tolerate_disagreement();
    const std::size_t count = bytes / sizeof(int);
    int* const tail = static_cast<int*>(memory) + count - 10;
    require_cuda(cudaMemsetAsync(tail, 0, 10 * sizeof(int), job.stream));
    const ProcessSet set = job.world.duplicate({.lanes = 1});
    set.allreduce(cuda::Span(tail, 10, job.stream)).get();
    set.barrier().get();
    const Error error = error_of(set.allreduce(cuda::Span(tail + (job.is_last() ? 1 : 0), 10, job.stream)));
    check_error(error, Errc::invalid_argument, {"a span past the end of its", "10 elements of 4 bytes"});
    CHECK(error.ranks() == std::vector{job.size - 1});
}

/// A multiple of the unit in which GPUs allocate and map.
constexpr std::size_t granule = 2 << 20;

}  // namespace

TEST_CASE("a program's kernels and the calls between them run in the order of their stream") {
    const GpuJob job;
    const Array<int> data(job, memory_count, -1);
    alternate_with_kernels(job, data.span().data());
}

TEST_CASE("a buffer may be allocated in the order of its stream") {
    const GpuJob job;
    void* memory = nullptr;
    require_cuda(cudaMallocAsync(&memory, memory_bytes, job.stream));
    alternate_with_kernels(job, memory);
    require_cuda(cudaFreeAsync(memory, job.stream));
}

TEST_CASE("a buffer may come from a pool of the program's") {
    const GpuJob job;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = job.device;
    cudaMemPool_t pool = nullptr;
    require_cuda(cudaMemPoolCreate(&pool, &properties));
    void* memory = nullptr;
    require_cuda(cudaMallocFromPoolAsync(&memory, memory_bytes, pool, job.stream));
    alternate_with_kernels(job, memory);
    require_cuda(cudaFreeAsync(memory, job.stream));
    finish_stream(job.stream);
    require_cuda(cudaMemPoolDestroy(pool));
}

TEST_CASE("a buffer may be managed memory") {
    const GpuJob job;
    void* memory = nullptr;
    require_cuda(cudaMallocManaged(&memory, memory_bytes, cudaMemAttachGlobal));
    alternate_with_kernels(job, memory);
    require_cuda(cudaFree(memory));
}

TEST_CASE("a span past the end of plain, managed or pooled memory is refused on all members") {
    const GpuJob job;
    std::array<void*, 3> memories{};
    require_cuda(cudaMalloc(&memories[0], granule));
    require_cuda(cudaMallocManaged(&memories[1], granule, cudaMemAttachGlobal));
    require_cuda(cudaMallocAsync(&memories[2], granule, job.stream));
    for (void* const memory : memories) expect_overrun(job, memory, granule);
    finish_stream(job.stream);
    for (void* const memory : memories) require_cuda(cudaFree(memory));
}

TEST_CASE("a buffer may span pieces that the program has mapped, but not the reserved addresses after them") {
    const GpuJob job;
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = job.device;
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr range = 0;
    call_driver<decltype(cuMemAddressReserve)>("cuMemAddressReserve", &range, 4 * granule, 0, 0, 0);
    for (const CUdeviceptr piece : {range, range + granule}) {
        CUmemGenericAllocationHandle memory = 0;
        call_driver<decltype(cuMemCreate)>("cuMemCreate", &memory, granule, &properties, 0);
        call_driver<decltype(cuMemMap)>("cuMemMap", piece, granule, 0, memory, 0);
        call_driver<decltype(cuMemRelease)>("cuMemRelease", memory);
    }
    call_driver<decltype(cuMemSetAccess)>("cuMemSetAccess", range, 2 * granule, &access, 1);

    alternate_with_kernels(job, std::bit_cast<void*>(range));
    expect_overrun(job, std::bit_cast<void*>(range), 2 * granule);
    finish_stream(job.stream);
    call_driver<decltype(cuMemUnmap)>("cuMemUnmap", range, 2 * granule);
    call_driver<decltype(cuMemAddressFree)>("cuMemAddressFree", range, 4 * granule);
}
