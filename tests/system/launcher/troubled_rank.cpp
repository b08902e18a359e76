// A job in which rank 1 makes the trouble that the first argument names, while the others need it. The second says who
// gets over the error, "caught" or "caught-by-0", or that it comes "later" than one which all got over.
#include <tutti/tutti.hpp>

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

using namespace std::chrono_literals;

namespace {

std::atomic<bool> has_had_enough = false;

/// Reduces until any rank gets USR1. It says who it is, and who is in each set that works.
int keep_reducing(tutti::ProcessSet set, bool is_elastic) {
    std::signal(SIGUSR1, [](int /*signal*/) { has_had_enough = true; });
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    std::printf("rank %d is %d %d\n", set.members()[set.rank()], ::getpid(), ::getppid());
    for (std::string shown;; std::this_thread::sleep_for(5ms)) {
        try {
            std::array votes{1, has_had_enough ? 1 : 0};
            set.allreduce(votes).get();
            if (votes[0] != set.size()) return 2;
            if (votes[1] > 0) return 0;
            std::string members;
            for (const int member : set.members()) members += ' ' + std::to_string(member);
            if (std::exchange(shown, members) != members && set.rank() == 0) std::printf("members%s\n", shown.c_str());
            if (is_elastic) set = set.admit().get();
        } catch (const tutti::Error& error) {
            if (!is_elastic || error.code() != tutti::Errc::peer_lost) throw;
            set = set.shrink().get();
        }
    }
}

/// Rank 1 dies, and rank 0 freezes while the others admit the replacement.
tutti::ProcessSet admit_without_rank_zero(const tutti::ProcessSet& world) {
    if (world.newcomers() > 0) return world;
    if (world.rank() == 1) std::raise(SIGKILL);
    tutti::Future<tutti::ProcessSet> admission = world.shrink().get().admit({.at_least = 1});
    if (world.rank() == 0) std::raise(SIGSTOP);
    return admission.get();
}

void get_over_a_bad_argument(const tutti::ProcessSet& world) {
    std::array one{1};
    const tutti::ProcessSet spare = world.duplicate();
    try {
        spare.allgather(one, one).get();
    } catch (const tutti::Error&) {
        world.barrier().get();
    }
}

/// Prints digests of a small and a large sum. Their bits show in which order the members were added.
int print_sums(const tutti::ProcessSet& world) {
    for (const std::size_t count : {1000, 10'000}) {
        std::vector<float> data(count);
        for (std::size_t index = 0; index < count; ++index)
            data[index] = 1 / static_cast<float>(1 + (index * 7 + 1) * (world.rank() + 1) % 1009);
        world.allreduce(data).get();
        const std::string_view bytes(reinterpret_cast<const char*>(data.data()), count * sizeof(float));
        if (world.rank() == 0) std::printf("%zx\n", std::hash<std::string_view>()(bytes));
    }
    return 0;
}

int play(std::string_view trouble, std::string_view manner) {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    if (trouble == "loop" || trouble == "elastic") return keep_reducing(world, trouble == "elastic");
    if (trouble == "admission") return keep_reducing(admit_without_rank_zero(world), true);
    if (trouble == "sums") return print_sums(world);
    std::array one{1};
    world.allreduce(one).get();
    if (trouble == "none") return one[0] == world.size() ? 0 : 2;
    if (trouble == "last") return world.rank() == 1 ? 7 : 0;
    if (manner == "later") get_over_a_bad_argument(world);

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
        if (trouble == "mismatch") world.allreduce(one).get();
        if (trouble == "argument") world.broadcast(one, {.root = 99}).get();
        if (trouble == "stall") world.receive(one, 0).get();
        if (trouble == "abort") {
            const std::vector<char> too_large_to_go_ahead(5 << 20);
            const auto unfinished = world.send(too_large_to_go_ahead, 0);
            throw std::runtime_error("it gives up");
        }
    }
    try {
        (trouble == "stall" ? world.barrier({.timeout = 200ms}) : world.barrier()).get();
    } catch (const tutti::Error&) {
        if (manner != "caught" && (manner != "caught-by-0" || world.rank() != 0)) throw;
    }
    return 0;
}

}  // namespace

int main(int count, char** arguments) {
    try {
        return play(count > 1 ? arguments[1] : "none", count > 2 ? arguments[2] : "");
    } catch (const std::exception& error) {
        std::fprintf(stderr, "victim: %s\n", error.what());
        return 1;
    }
}
