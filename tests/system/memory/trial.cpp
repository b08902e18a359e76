#include "trial.hpp"

#include <tutti/tutti.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "support/stores.hpp"

namespace memory {

namespace {

using tutti::Errc;
using Stage = Trial::Stage;

/// What a rank tells the test, in memory that they share.
struct Report {
    void note(Errc thrown, const char* what) noexcept {
        code = thrown;
        std::snprintf(text.data(), text.size(), "%s", what);
    }

    std::atomic<bool> has_joined = false;
    bool has_met_shortage = false;
    Errc code{};  ///< Stays zero for an exception that is no `Error`.
    std::array<char, 512> text{};
};

class SparedStore final : public tutti::Store {
public:
    explicit SparedStore(std::string prefix) : files_(std::move(prefix)) {}

    void set(std::string_view key, std::string_view value) override {
        const Spared scope;
        files_.set(key, value);
    }

    std::optional<std::string> get(std::string_view key, std::chrono::milliseconds wait) override {
        const Spared scope;
        for (const auto end = std::chrono::steady_clock::now() + wait;;) {
            auto value = files_.get(key, wait);
            if (value || std::chrono::steady_clock::now() >= end) return value;
            std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
    }

private:
    tutti::test::FileStore files_;
};

/// A cap on the address space would not do, since malloc reserves much of that in advance.
void cap_memory(std::size_t room) {
    std::array<rlim_t, 6> pages{};
    std::ifstream sizes("/proc/self/statm");
    for (rlim_t& size : pages) sizes >> size;
    const rlimit cap{pages.back() * static_cast<rlim_t>(::getpagesize()) + room, RLIM_INFINITY};
    ::setrlimit(RLIMIT_DATA, &cap);
}

/// The shortage begins with the trial's stage. One that has not been met by the end of that stage never is.
void run_rank(const Trial& trial, int rank, const tutti::Config& config, Report& report) {
    const auto in_stage = [&](Stage stage, auto action) {
        const bool is_short = stage == trial.stage && rank == trial.victim;
        if (is_short && trial.room > 0) cap_memory(trial.room);
        if (is_short) begin_shortage(trial.shortage);
        action();
        if (is_short && end_shortage()) begin_shortage(trial.shortage);
    };
    std::optional<tutti::Runtime> runtime;
    in_stage(Stage::joining, [&] { runtime.emplace(config); });
    report.has_joined = true;
    if (trial.room == 0) runtime->world().barrier().get();  // a cap must come before the first connection
    in_stage(Stage::running, [&] { trial.program(*runtime); });
    in_stage(Stage::leaving, [&] { runtime->leave(); });
}

pid_t start_rank(const Trial& trial, int rank, const std::filesystem::path& folder, Report& report) {
    if (const pid_t child = ::fork(); child != 0) return child;
    for (const int signal : {SIGABRT, SIGSEGV, SIGTERM}) std::signal(signal, SIG_DFL);  // which doctest has taken
    std::set_terminate([] {
        print_failed_allocation();
        std::abort();
    });
    ::alarm(60);
    ::dup2(::open((folder / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO);
    std::filesystem::current_path(folder);
    if (trial.has_two_hosts) ::setenv("TUTTI_VIRTUAL_HOST", rank == 0 ? "0" : "1", 1);
    const tutti::Config config{.timeout = std::chrono::seconds(20),
                               .interface = "lo",
                               .trace = trial.traces ? "trace.json" : "",
                               .rank = rank,
                               .size = 2,
                               .store = std::make_shared<SparedStore>("store")};
    try {
        run_rank(trial, rank, config, report);
    } catch (const tutti::Error& error) {
        report.note(error.code(), error.what());
    } catch (const std::exception& error) {
        report.note({}, error.what());
        print_failed_allocation();
    } catch (const WrongResult&) {
        report.note({}, "a wrong result");
    }
    report.has_met_shortage = end_shortage();
    std::_Exit(0);
}

std::string judge(const Report& report, int status, bool is_victim) {
    const std::string who = is_victim ? "the victim" : "its peer";
    if (status != 0) return who + " has ended with the wait status " + std::to_string(status) + "\n";
    const std::string text = report.text.data();
    if (text.empty()) return {};
    const bool is_right =
        is_victim ? report.code == Errc::system && text.size() < 256
                  : report.code == Errc::system || report.code == Errc::peer_lost || report.code == Errc::aborted;
    return is_right ? "" : who + " has got " + std::string(name_of(report.code)) + ": " + text + "\n";
}

std::string start_of_log(const std::filesystem::path& folder) {
    std::string log(std::min<std::size_t>(std::filesystem::file_size(folder / "log"), 4096), ' ');
    std::ifstream(folder / "log").read(log.data(), std::ssize(log));
    return log;
}

/// UCX's own thread ends the process if it loses the race for the last page, which tutti cannot prevent.
bool has_ucx_given_up(const std::string& log) {
    return log.find("could not allocate memory", log.find("Fatal: ")) != std::string::npos;
}

}  // namespace

Outcome run(const Trial& trial) {
    const auto folder = std::filesystem::temp_directory_path() / ("tutti-memory-" + std::to_string(::getpid()));
    std::filesystem::create_directory(folder);
    void* const shared = ::mmap(nullptr, 2 * sizeof(Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    auto& [own, others] = *new (shared) std::array<Report, 2>;
    const pid_t victim = start_rank(trial, trial.victim, folder, own);
    const pid_t peer = start_rank(trial, 1 - trial.victim, folder, others);

    int status = 0;
    ::waitpid(victim, &status, 0);
    Outcome outcome{own.has_met_shortage || status != 0, own.text[0] != 0, 0, judge(own, status, true)};
    if (status != 0 && trial.room > 0 && has_ucx_given_up(start_of_log(folder))) outcome = {true, true};
    // Nobody can know of a rank that has not got as far as connecting, so its peer would wait for the start-up's limit.
    const bool is_dismissed = !own.has_joined && !others.has_joined;
    if (is_dismissed) ::kill(peer, SIGKILL);
    ::waitpid(peer, &status, 0);
    outcome.problem += judge(others, is_dismissed && WTERMSIG(status) == SIGKILL ? 0 : status, false);
    if (!outcome.has_failed && others.text[0] != 0)
        outcome.problem += std::string("the victim has seen no error, but its peer has: ") + others.text.data() + "\n";

    outcome.logged_bytes = std::filesystem::file_size(folder / "log");
    if (!outcome.problem.empty()) outcome.problem += start_of_log(folder);
    ::munmap(shared, 2 * sizeof(Report));
    std::filesystem::remove_all(folder);
    return outcome;
}

}  // namespace memory
