// A job in which rank 1 makes the trouble that the argument names, while the others need it.
#include <tutti/tutti.hpp>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <string_view>
#include <thread>

using namespace std::chrono_literals;

namespace {

int play(std::string_view trouble) {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::array one{1};
    world.allreduce(one).get();
    if (trouble == "none") return one[0] == world.size() ? 0 : 2;

    if (world.rank() == 1) {
        if (trouble == "crash") std::raise(SIGKILL);
        if (trouble == "freeze") std::raise(SIGSTOP);
        if (trouble == "leave") return 0;
        if (trouble == "linger") {
            runtime.leave();
            std::this_thread::sleep_for(300ms);  // so that its victims exit before it
            return 7;
        }
        if (trouble == "flood") {
            for (int line = 0; line < 100'000; ++line) std::printf("%099d\n", line);
        }
    }
    world.barrier().get();
    return 0;
}

}  // namespace

int main(int count, char** arguments) {
    try {
        return play(count > 1 ? arguments[1] : "none");
    } catch (const std::exception& error) {
        std::fprintf(stderr, "victim: %s\n", error.what());
        return 1;
    }
}
