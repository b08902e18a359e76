// A job whose last rank meets the fate that the argument names, in the middle of a stream of large operations.
#include <tutti/tutti.hpp>

#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

tutti::Task<> reduce_until_failure(tutti::ProcessSet world, std::string fate) {
    std::vector<float> data(2'000'000);
    const bool is_victim = world.rank() == world.size() - 1;
    for (int step = 0; step < 100'000; ++step) {
        tutti::Future<> reduced = world.allreduce(data);
        if (is_victim && step == 3) {
            if (fate == "kill") std::raise(SIGKILL);
            if (fate == "stop") std::raise(SIGSTOP);
        }
        try {
            co_await reduced;
        } catch (const tutti::Error& error) {
            const bool names_victim = error.ranks() == std::vector{world.size() - 1};
            if (error.code() == tutti::Errc::peer_lost && names_victim) std::printf("lost: %s\n", error.what());
            throw;
        }
        if (is_victim && step == 3) {
            if (fate == "throw") throw std::runtime_error("the victim's own error");
            if (fate == "dawdle") std::this_thread::sleep_for(std::chrono::seconds(2));
        }
        if (fate == "dawdle" && step == 4) co_return;
    }
}

}  // namespace

int main(int argc, char** argv) { return argc == 2 ? tutti::run(reduce_until_failure, argv[1]) : 2; }
