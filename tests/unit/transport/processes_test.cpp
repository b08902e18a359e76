// What `Transport` promises about races, exits and deaths, and what it leaves of the process around it.
#include "processes.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <random>

namespace tutti::test {
namespace {

constexpr int killed = 128 + SIGKILL;

/// Runs the ranks, and checks that they end with `statuses` and print nothing.
template <class Kind>
void run_quietly(const std::vector<int>& statuses, const std::function<void(Process&)>& body) {
    const auto size = static_cast<int>(statuses.size());
    Kind network(size);
    const Outcome outcome = run_processes(network, size, body);
    CHECK(outcome.standard_output == "");  // NOLINT(readability-container-size-empty): shows the text on failure
    CHECK(outcome.standard_error == "");   // NOLINT(readability-container-size-empty): likewise
    for (int rank = 0; rank < size; ++rank) CHECK(outcome.statuses[rank] == statuses[rank]);
}

void send(Peer& self, int peer, std::size_t size) {
    self.sleep_until([&] { return self.try_send(peer, size); });
}

void receive(Peer& self, int peer, std::uint64_t total) {
    self.sleep_until([&] { return self.received(peer) >= total; });
}

/// RDMA does not say that a peer has closed, so there this does a coordinator's part.
void flush(const Process& process, Peer& self) {
    if (!has_rdma()) return self.sleep_until([&] { return self.transport().flush(); });
    eventually("the frames are flushed", [&] {
        for (int peer = 0; peer < process.size(); ++peer) {
            if (process.has_ended(peer)) self.transport().forget(peer);
        }
        self.poll();
        return self.transport().flush();
    });
}

void exchange(Peer& self, int peer) {
    send(self, peer, 8);
    receive(self, peer, self.sent(peer));
}

void dawdle(std::mt19937& random) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(random() % 20'000);
    while (std::chrono::steady_clock::now() < end) {
    }
}

TEST_CASE_TEMPLATE("no wake-up is lost when frames race with sleep", Kind, Shm, Ucx) {
    run_quietly<Kind>({0, 0}, [](Process& process) {
        Peer self = process.join();
        std::mt19937 random(self.rank());
        for (int round = 0; round < 2000; ++round) {
            if (round % 2 == 0) dawdle(random);
            exchange(self, 1 - self.rank());
        }
        flush(process, self);
    });
}

TEST_CASE_TEMPLATE("no wake-up is lost when room races with sleep", Kind, Shm, Ucx) {
    run_quietly<Kind>({0, 0, 0}, [](Process& process) {
        constexpr int frames = 1500;
        Peer self = process.join();
        std::mt19937 random(self.rank());
        if (self.rank() == 0) {
            self.sleep_until([&] {
                dawdle(random);
                return self.received(1) == frames && self.received(2) == frames;
            });
        } else {
            for (int frame = 0; frame < frames; ++frame) send(self, 0, self.max_payload() >> random() % 6);
            flush(process, self);
        }
    });
}

TEST_CASE_TEMPLATE("a rank that flushes and ends at once, with input unread, loses nothing", Kind, Shm, Ucx,
                   EncryptedUcx) {
    run_quietly<Kind>({0, 0}, [](Process& process) {
        constexpr int frames = 60;
        Peer self = process.join();
        if (self.rank() == 1) {
            for (int frame = 0; frame < frames; ++frame) send(self, 0, self.max_payload());
            flush(process, self);
            std::_Exit(0);
        }
        eventually("the rank ends", [&] {
            self.try_send(1, 8);
            self.poll();
            return process.has_ended(1);
        });
        self.transport().forget(1);
        receive(self, 1, frames);
    });
}

TEST_CASE_TEMPLATE("ranks that all flush and close at once get everything", Kind, Shm, Ucx, EncryptedUcx) {
    constexpr int size = 4;
    run_quietly<Kind>(std::vector<int>(size), [](Process& process) {
        Peer self = process.join();
        for (int step = 1; step < size; ++step) send(self, (self.rank() + step) % size, self.max_payload());
        for (int step = 1; step < size; ++step) receive(self, (self.rank() + step) % size, 1);
        flush(process, self);
    });
}

TEST_CASE_TEMPLATE("the others go on after a rank is killed", Kind, Shm, Ucx, EncryptedUcx) {
    bool met = false;
    SUBCASE("before any frame") {}
    SUBCASE("in the middle of frames") { met = true; }
    run_quietly<Kind>({0, 0, killed}, [met](Process& process) {
        Peer self = process.join();
        if (self.rank() == 2) {
            if (met) {
                exchange(self, 0);
                for (int frame = 0; frame < 40; ++frame) send(self, 0, self.max_payload());
            }
            std::raise(SIGKILL);
        }
        if (self.rank() == 0) {
            if (met) exchange(self, 2);
            eventually("the rank dies", [&] {
                if (met) self.try_send(2, self.max_payload());
                self.poll();
                return process.has_ended(2);
            });
            for (int frame = 0; frame < 100; ++frame) {
                self.try_send(2, self.max_payload());
                self.poll();
            }
            self.transport().forget(2);
            require(self.try_send(2, self.max_payload()), "frames to a forgotten peer are dropped");
        }
        exchange(self, 1 - self.rank());
        flush(process, self);
        self.sleep_until([&] { return !self.transport().busy(); });
    });
}

TEST_CASE("a peer's death wakes a sleeping rank and is reported <ucx>") {
    SKIP_IF(has_rdma());  // an idle connection shows nothing there
    run_quietly<Ucx>({0, killed}, [](Process& process) {
        Peer self = process.join();
        exchange(self, 1 - self.rank());
        flush(process, self);
        if (self.rank() == 1) {
            eventually("the other rank is ready", [&] {
                self.poll();
                return process.flag_is_raised();
            });
            std::raise(SIGKILL);
        }
        process.raise_flag();
        self.sleep_until([&] { return self.broken(1); });
        require(self.try_send(1, 8) && self.transport().flush(), "frames to a broken peer are dropped");
    });
}

TEST_CASE_TEMPLATE("a forked child that destroys the transport and exits does its parent no harm", Kind, Shm, Ucx) {
    run_quietly<Kind>({0, 0}, [](Process& process) {
        Peer self = process.join();
        exchange(self, 1 - self.rank());
        const pid_t child = ::fork();
        if (child == 0) {
            ::alarm(wait_limit.count());
            self.close();
            std::exit(0);
        }
        int status = -1;
        require(::waitpid(child, &status, 0) == child && status == 0, "the child exits");
        for (int round = 0; round < 10; ++round) exchange(self, 1 - self.rank());
        flush(process, self);
    });
}

/// Everything about signals that a library could change.
std::vector<std::uintptr_t> signal_state() {
    stack_t stack{};
    ::sigaltstack(nullptr, &stack);
    sigset_t blocked;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    std::vector<std::uintptr_t> state{reinterpret_cast<std::uintptr_t>(stack.ss_sp), stack.ss_size};
    for (int signal = 1; signal < NSIG; ++signal) {
        struct sigaction action{};
        ::sigaction(signal, nullptr, &action);
        state.push_back(reinterpret_cast<std::uintptr_t>(action.sa_handler));
        state.push_back(action.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART));
        state.push_back(sigismember(&blocked, signal));
    }
    return state;
}

TEST_CASE_TEMPLATE("the program's signal handlers, mask and stack stay as they were", Kind, Shm, Ucx) {
    run_quietly<Kind>({0, 0}, [](Process& process) {
        // One rank has a handler and a stack of its own, and the other has neither.
        static std::array<std::byte, 1 << 16> memory;
        const stack_t stack{
            .ss_sp = memory.data(), .ss_flags = process.rank() == 0 ? 0 : SS_DISABLE, .ss_size = memory.size()};
        ::sigaltstack(&stack, nullptr);
        if (process.rank() == 0) std::signal(SIGHUP, [](int) {});

        const auto before = signal_state();
        Peer self = process.join();
        exchange(self, 1 - self.rank());
        flush(process, self);
        require(signal_state() == before, "an open transport leaves signals alone");
        self.close();
        require(signal_state() == before, "closing leaves signals alone");
    });
}

TEST_CASE_TEMPLATE("no thread of the transport takes a signal that the program waits for", Kind, Shm, Ucx) {
    run_quietly<Kind>({0, 0}, [](Process& process) {
        Peer self = process.join();
        exchange(self, 1 - self.rank());
        flush(process, self);
        sigset_t awaited;
        sigemptyset(&awaited);
        sigaddset(&awaited, SIGUSR1);
        ::pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
        ::kill(::getpid(), SIGUSR1);
        require(::sigwaitinfo(&awaited, nullptr) == SIGUSR1, "the signal is still pending");
    });
}

TEST_CASE("a job on one host does not load UCX <shm>") {
    run_quietly<Shm>({0, 0}, [](Process& process) {
        Peer self = process.join();
        exchange(self, 1 - self.rank());
        require(::dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD) == nullptr, "UCX is not loaded");
    });
}

TEST_CASE("an unknown interface is refused by name, and UCX's own complaints go to stderr <ucx>") {
    Ucx network(1);
    const Outcome outcome = run_processes(network, 1, [](Process&) {
        ::unsetenv("UCX_NET_DEVICES");
        detail::make_ucx_transport(0, 1, {"absent0"}, proofs_of_job(1));
    });
    CHECK(outcome.statuses[0] == 1);
    CHECK(outcome.standard_output.empty());
    INFO(outcome.standard_error);
    CHECK(outcome.standard_error.starts_with("tutti: UCX: "));
    CHECK(outcome.standard_error.find("cannot start UCX on the network devices \"absent0\"") != std::string::npos);
}

TEST_CASE("UCX_NET_DEVICES wins over the interface <ucx>") {
    run_quietly<Ucx>({0}, [](Process&) {
        ::setenv("UCX_NET_DEVICES", "lo", 1);
        require(!detail::make_ucx_transport(0, 1, {"absent0"}, proofs_of_job(1))->address().empty(),
                "the transport has an address");
    });
}

}  // namespace
}  // namespace tutti::test
