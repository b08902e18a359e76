// Usage: no_gpu_rank CAUSE
//
// A rank of a job that cannot use a GPU. Host buffers must work and load nothing of CUDA. The last rank's device buffer
// must then give every member an error that names the cause. It needs no toolkit and no test framework.
#include <tutti/cuda.hpp>
#include <tutti/tutti.hpp>

#include <array>
#include <fstream>
#include <stdexcept>
#include <string>

namespace {

void require(bool condition, const std::string& complaint) {
    if (!condition) throw std::runtime_error(complaint);
}

tutti::Task<> check(tutti::ProcessSet world, std::string cause) {
    std::array numbers{1};
    co_await world.allreduce(numbers);
    require(numbers[0] == world.size(), "the sum of host buffers is wrong");

    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
        require(line.find("/libcuda") == std::string::npos && line.find("/libnccl") == std::string::npos, line);

    tutti::Buffer buffer(numbers);
    if (world.rank() == world.size() - 1) buffer = tutti::cuda::Span(numbers.data(), numbers.size());
    const tutti::ProcessSet doomed = world.duplicate();
    std::string message = "no error";
    try {
        co_await doomed.allreduce(buffer);
    } catch (const tutti::Error& error) {
        message = error.what();
    }
    require(message.find(cause) != std::string::npos, "a device buffer gave: " + message);
    co_await world.barrier();
}

}  // namespace

int main(int count, char** arguments) { return count == 2 ? tutti::run(check, std::string(arguments[1])) : 2; }
