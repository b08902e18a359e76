// Usage: from_code ACTION RANK. One of two ranks of two jobs, whose stores are files in the current folder.
#include <tutti/tutti.hpp>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "support/stores.hpp"

namespace {

tutti::Config config_of(const std::string& job, int rank) {
    return {.interface = "lo", .rank = rank, .size = 2, .store = std::make_shared<tutti::test::FileStore>(job)};
}

void say(const std::string& text) {
    std::puts(text.c_str());
    std::fflush(stdout);
}

}  // namespace

int main(int /*argc*/, char** argv) try {
    const std::string action = argv[1];
    const int rank = std::stoi(argv[2]);
    tutti::Runtime first(config_of("first", rank));
    tutti::Runtime second(config_of("second", 1 - rank));
    const auto meet = [](tutti::ProcessSet world, std::string name) -> tutti::Task<> {
        const tutti::TraceSpan span(name);
        co_await world.barrier();
    };
    first.run(meet(first.world(), "in the first job"));
    second.run(meet(second.world(), "in the second job"));
    say("has joined");

    if (action == "exit") std::exit(0);
    if (action == "die") std::raise(SIGKILL);
    if (action == "linger") {
        while (!std::filesystem::exists("go")) std::this_thread::sleep_for(std::chrono::milliseconds(5));
        for (const tutti::Runtime* runtime : {&first, &second})
            say(runtime->world().failed() ? "has failed" : "is healthy");
    }
    if (action == "survive") {
        for (const tutti::Runtime* runtime : {&first, &second}) {
            try {
                runtime->world().barrier().get();
            } catch (const tutti::Error& error) {
                say(std::string(name_of(error.code())) + " of rank " + std::to_string(error.ranks().at(0)));
            }
        }
    }
    first.leave();
    second.leave();
    say("has left");
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
