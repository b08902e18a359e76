// Try it with: tutti run -n 2 gpu_allreduce [--mixed]
//
// With --mixed, every second host joins without a GPU, and passes host memory to the same call. On one host, every
// second rank does.
#include <tutti/cuda.hpp>
#include <tutti/tutti.hpp>

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

tutti::Task<> sum_on_gpu(tutti::ProcessSet world, std::vector<float>& numbers) {
    tutti::cuda::select_device(world);
    const std::size_t bytes = numbers.size() * sizeof(float);
    cudaStream_t stream = nullptr;
    void* memory = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(&memory, bytes));

    check(cudaMemcpyAsync(memory, numbers.data(), bytes, cudaMemcpyHostToDevice, stream));
    auto sum =
        world.allreduce(tutti::cuda::Span(static_cast<float*>(memory), numbers.size(), stream));  // after the copy
    co_await tutti::cuda::hand_over(sum, stream);  // the stream's later work comes after the sum
    check(cudaMemcpyAsync(numbers.data(), memory, bytes, cudaMemcpyDeviceToHost, stream));
    co_await sum;  // tells whether the result is good

    check(cudaStreamSynchronize(stream));
    check(cudaFree(memory));
    check(cudaStreamDestroy(stream));
}

tutti::Task<int> add_up(tutti::ProcessSet world, bool on_gpu) {
    std::vector<float> numbers(1 << 20, static_cast<float>(world.rank() + 1));
    if (on_gpu) {
        co_await sum_on_gpu(world, numbers);
    } else {
        co_await world.allreduce(numbers);
    }

    const int expected = world.size() * (world.size() + 1) / 2;
    const bool is_right = co_await world.all(std::ranges::count(numbers, expected) == std::ssize(numbers));
    std::vector<int> gpus{on_gpu ? 1 : 0};
    co_await world.allreduce(gpus);
    if (world.rank() == 0)
        std::printf("%d of %d ranks used a GPU, and the sum is %s\n", gpus[0], world.size(),
                    is_right ? "right" : "WRONG");
    co_return is_right ? 0 : 1;
}

tutti::Task<> choose_place(tutti::ProcessSet world, bool& on_gpu) {
    on_gpu = (world.host_count() > 1 ? world.host_index() : world.rank()) % 2 == 0;
    co_return;
}

/// A rank says when it joins whether it has a GPU, and only joining tells it its host. So a mixed job joins twice.
int run_mixed() {
    bool on_gpu = false;
    const int status = tutti::run({.gpu = false}, choose_place, on_gpu);
    return status != 0 ? status : tutti::run({.gpu = on_gpu}, add_up, on_gpu);
}

int main(int count, char** arguments) {
    const std::string_view flag = count == 2 ? arguments[1] : "";
    if (count == 1) return tutti::run(add_up, true);
    if (flag == "--mixed") return run_mixed();
    if (flag == "--version") {
        std::printf("gpu_allreduce, with tutti %s\n", std::string(tutti::version()).c_str());
        return 0;
    }
    const bool wants_help = flag == "--help" || flag == "-h";
    std::fputs(
        "Usage: gpu_allreduce [--mixed | --help | --version]\n\n"
        "Example:\n  tutti run -n 2 gpu_allreduce --mixed\n",
        wants_help ? stdout : stderr);
    return wants_help ? 0 : 2;
}
