// Usage: from_code ACTION RANK. One of two ranks of two jobs, whose stores are files in the current folder.
#include <tutti/tutti.hpp>

#include <array>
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

[[noreturn]] void exit_while_listening(const tutti::ProcessSet& world) {
    world.receive_value<int>(world.rank(), {.timeout = tutti::forever}).then([](tutti::Future<int> /*future*/) {
        say("a callback has run");
    });
    std::exit(0);
}

void abort_inside_combine(const tutti::ProcessSet& world) {
    tutti::Future<> waiting = world.when_failed();
    std::array data{1};
    const auto combine = [&](int left, int /*right*/) {
        waiting.abort();
        return left;
    };
    world.allreduce(data, combine).get();
}

}  // namespace

int main(int /*argc*/, char** argv) try {
    const std::string action = argv[1];
    if (action == "beside") {
        const tutti::Runtime launched;
        const tutti::Runtime own({.rank = 0, .size = 1});
        say("has both");
        return 0;
    }
    const int rank = std::stoi(argv[2]);
    // It runs after tutti's first handler, and leaves a callback the time to start.
    if (action == "listen") std::atexit([] { std::this_thread::sleep_for(std::chrono::milliseconds(100)); });
    static tutti::Runtime* last_user = nullptr;
    if (action == "atexit") {
        std::atexit([] {
            last_user->world().barrier().get();
            say("has met at exit");
        });
    }
    tutti::Runtime first(config_of("first", rank));
    tutti::Runtime second(config_of("second", 1 - rank));
    const auto meet = [](tutti::ProcessSet world, std::string name) -> tutti::Task<> {
        const tutti::TraceSpan span(name);
        co_await world.barrier();
    };
    first.run(meet(first.world(), "in the first job"));
    second.run(meet(second.world(), "in the second job"));
    say("has joined");

    last_user = &first;
    if (action == "exit" || action == "atexit") std::exit(0);
    if (action == "listen") exit_while_listening(first.world());
    if (action == "combine") abort_inside_combine(first.world());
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
