// Try it with: tutti run -n 4 hello
#include <tutti/tutti.hpp>

#include <cstdio>
#include <vector>

tutti::Task<> hello(tutti::ProcessSet world) {
    std::vector<int> numbers{world.rank()};
    co_await world.allreduce(numbers);
    std::printf("hello from rank %d of %d: the ranks add up to %d\n", world.rank(), world.size(), numbers[0]);
}

int main() { return tutti::run(hello); }
