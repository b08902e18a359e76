#include "support/process.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace tutti::test {

namespace {

using detail::checked;
using detail::Descriptor;

constexpr std::chrono::milliseconds patience = std::chrono::minutes(1);

/// The end to read, then the end to write.
std::pair<Descriptor, Descriptor> make_pipe() {
    std::array<int, 2> ends{};
    checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

int occurrences(std::string_view text, std::string_view part) {
    int count = 0;
    for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + part.size())) ++count;
    return count;
}

}  // namespace

Process::Process(const Words& command, Streams streams) {
    checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
    std::array<Descriptor, 3> theirs;
    if (streams == Streams::terminal) {
        input_ = Descriptor(checked(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
        checked(::unlockpt(input_.get()), "unlock the terminal");
        outputs_[0] = Descriptor(::fcntl(input_.get(), F_DUPFD_CLOEXEC, 0));
        // Reading a terminal that nobody has open is an error.
        theirs[0] = Descriptor(::open(::ptsname(input_.get()), O_RDWR | O_NOCTTY | O_CLOEXEC));
    } else {
        std::tie(theirs[0], input_) = make_pipe();
        std::tie(outputs_[0], theirs[1]) = make_pipe();
        std::tie(outputs_[1], theirs[2]) = make_pipe();
    }

    id_ = checked(::fork(), "fork");
    if (id_ != 0) return;
    ::setsid();
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int terminal = streams == Streams::terminal ? ::open(::ptsname(input_.get()), O_RDWR) : -1;
    for (int stream = 0; stream < 3; ++stream) ::dup2(terminal >= 0 ? terminal : theirs[stream].get(), stream);
    ::closefrom(3);
    for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
    ::setenv("TUTTI", TUTTI_PROGRAM, 1);
    std::vector<char*> arguments(command.size() + 1);
    std::ranges::transform(command, arguments.begin(), [](auto& word) { return const_cast<char*>(word.c_str()); });
    ::execvp(arguments[0], arguments.data());
    ::_exit(99);
}

Process::~Process() {
    if (id_ == 0) return;
    ::kill(-id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
}

void Process::type(std::string_view text) { checked(::write(input_.get(), text.data(), text.size()), "type"); }

std::string Process::await_out(std::string_view text, int times) { return await(0, text, times); }

std::string Process::await_error(std::string_view text, int times) { return await(1, text, times); }

std::string Process::await(int stream, std::string_view text, int times) {
    // The other stream is left unread, as a test may want it to fill up.
    Descriptor other = std::move(outputs_[1 - stream]);
    while (occurrences(texts_[stream], text) < times) {
        if (!read_more()) throw std::runtime_error("no \"" + std::string(text) + "\" in: " + texts_[stream]);
    }
    outputs_[1 - stream] = std::move(other);
    return texts_[stream];
}

bool Process::read_more() {
    if (!outputs_[0] && !outputs_[1]) return false;
    std::array<pollfd, 2> streams{{{outputs_[0].get(), POLLIN, 0}, {outputs_[1].get(), POLLIN, 0}}};
    if (::poll(streams.data(), streams.size(), static_cast<int>(patience.count())) == 0) {
        throw std::runtime_error("the process hangs after: " + texts_[0].substr(0, 2000) + texts_[1].substr(0, 2000));
    }
    for (std::size_t index = 0; index < streams.size(); ++index) {
        if (streams[index].revents == 0) continue;
        std::array<char, 1 << 16> buffer;
        if (const auto count = ::read(streams[index].fd, buffer.data(), buffer.size()); count > 0) {
            texts_[index].append(buffer.data(), count);
        } else {
            outputs_[index] = {};
        }
    }
    return true;
}

Outcome Process::finish() {
    if (::isatty(input_.get()) == 0) input_ = {};
    while (read_more()) {
    }
    return {wait(), texts_[0], texts_[1]};
}

int Process::wait() {
    int status = 0;
    if (!eventually([&] { return ::waitpid(id_, &status, WNOHANG) != 0; })) throw std::runtime_error("it hangs");
    id_ = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

Words command(Words words) {
    words.insert(words.begin(), TUTTI_PROGRAM);
    return words;
}

Words job(Words options, const std::string& script) {
    options.insert(options.begin(), "run");
    options.insert(options.end(), {"sh", "-c", script});
    return command(std::move(options));
}

Words on_hosts(const std::string& hosts, const Words& rest) {
    const std::string ssh = "'" PRETEND_SSH "'";
    Words words{"env", "TUTTI_INTERFACE=lo", TUTTI_PROGRAM, "run", "--ssh", ssh, "--hosts", hosts};
    words.insert(words.end(), rest.begin(), rest.end());
    return words;
}

Outcome run(const Words& command) { return Process(command).finish(); }

Outcome shell(const std::string& script) { return run({"bash", "-c", script}); }

Words lines(const std::string& text) {
    Words all;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) all.push_back(line);
    return all;
}

Words sorted_lines(const std::string& text) {
    Words all = lines(text);
    std::ranges::sort(all);
    return all;
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return true;
}

bool nothing_left() {
    pid_t reaped = 1;
    while (reaped > 0) reaped = ::waitpid(-1, nullptr, WNOHANG);
    return reaped < 0;
}

void check_refused(const Outcome& outcome, int status, const std::string& message) {
    CAPTURE(outcome.error);
    CHECK(outcome.status == status);
    CHECK(outcome.out.empty());
    CHECK(lines(outcome.error).size() == 1);
    CHECK(contains(outcome.error, message));
    CHECK(nothing_left());
}

void check_ending(const Outcome& outcome, int status, const std::string& last_line) {
    CAPTURE(outcome.error);
    CHECK(outcome.status == status);
    CHECK(outcome.error.ends_with("tutti: " + last_line + "\n"));
    CHECK(nothing_left());
}

char state_of(pid_t process) {
    std::string stat;
    std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), stat);
    return stat.empty() ? '?' : stat.at(stat.rfind(')') + 2);
}

}  // namespace tutti::test
