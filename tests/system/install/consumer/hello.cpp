// Stands for a user's program. The build files beside it each find tutti in another way.
#include <tutti/tutti.hpp>

#include <cstdio>

namespace {

tutti::Task<> greet(tutti::ProcessSet world) {
    const int sum = co_await world.allreduce_value(world.rank() + 1);
    try {
        (void)world.subset({world.size()});
    } catch (const tutti::Error&) {  // its type has to cross the library's border
        std::printf("rank %d has %d\n", world.rank(), sum);
    }
}

}  // namespace

int main() { return tutti::run(greet); }
