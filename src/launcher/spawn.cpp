#include "launcher/spawn.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>

#include "base/descriptor.hpp"
#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "launcher/user_signals.hpp"

namespace tutti::detail {

namespace {

std::string why_not(const std::string& program, int cause) {
    if (cause != ENOENT) return std::generic_category().message(cause);
    const bool exists = ::access(program.c_str(), F_OK) == 0;
    if (program.find('/') != std::string::npos) return exists ? "its interpreter is missing" : "no such file";
    return exists ? fmt::format("not found in PATH; for the file in this folder, write {}", quote("./" + program))
                  : "not found in PATH";
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
    std::vector<char*> pointers(strings.size() + 1);
    std::ranges::transform(strings, pointers.begin(), [](const auto& text) { return const_cast<char*>(text.c_str()); });
    return pointers;
}

/// One `cpu_set_t` holds only 1,024 processors.
std::vector<cpu_set_t> mask_of(const std::vector<unsigned>& processors) {
    if (processors.empty()) return {};
    std::vector<cpu_set_t> mask(std::ranges::max(processors) / CPU_SETSIZE + 1);
    for (const unsigned processor : processors) CPU_SET(processor % CPU_SETSIZE, &mask[processor / CPU_SETSIZE]);
    return mask;
}

/// Runs between fork and exec in the child of a process with threads, so it may only make system calls.
void prepare_child(const SpawnOptions& options, const std::vector<cpu_set_t>& mask, pid_t parent) noexcept {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(1);
    if (options.detached) {
        ::setsid();
    } else {
        ::setpgid(0, options.group);
    }
    for (int stream = 0; stream < std::ssize(options.streams); ++stream) ::dup2(options.streams[stream], stream);
    // Binding is only for speed: where it is denied, the rank runs unbound.
    if (!mask.empty()) ::sched_setaffinity(0, mask.size() * sizeof(cpu_set_t), mask.data());
    ::setrlimit(RLIMIT_NOFILE, &options.descriptor_limit);

    for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
    if (options.ignores_user_signals) ignore_user_signals();
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

CannotExecute::CannotExecute(const std::string& program, int cause)
    : Error(Errc::invalid_argument, fmt::format("cannot run {}: {}", quote(program), why_not(program, cause))),
      status_(cause == ENOENT ? 127 : 126) {}

pid_t spawn_process(const SpawnOptions& options) {
    const std::vector<char*> arguments = pointers_to(options.command);
    const std::vector<char*> environment = pointers_to(options.environment);
    const std::vector<cpu_set_t> mask = mask_of(options.processors);
    const pid_t parent = ::getpid();

    // A successful exec closes this pipe; a failed one writes its errno.
    auto [reader, writer] = make_pipe();

    const SignalBlock block;  // the parent's handlers must not run in a child that has not reset them yet
    const pid_t child = checked(::fork(), "start a process");
    int cause = 0;
    if (child == 0) {
        prepare_child(options, mask, parent);
        ::execvpe(arguments[0], arguments.data(), environment.data());
        cause = errno;
        [[maybe_unused]] const auto written = ::write(writer.get(), &cause, sizeof cause);
        ::_exit(127);
    }
    writer = {};
    if (::read(reader.get(), &cause, sizeof cause) > 0) throw CannotExecute(options.command.front(), cause);
    return child;
}

std::string own_program() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it, and it needs no /proc
    return std::filesystem::canonical(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)));
}

Pipe make_pipe() {
    std::array<int, 2> ends{};
    checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

rlimit reserve_descriptors(rlim_t count) {
    rlimit before{};
    checked(::getrlimit(RLIMIT_NOFILE, &before), "read the limit on open files");
    if (count > before.rlim_max) {
        throw Error(Errc::system,
                    fmt::format("the launcher needs {} open files for this many ranks, but the hard limit "
                                "is {}; raise it with `ulimit -Hn`, or start fewer ranks",
                                count, before.rlim_max));
    }
    const rlimit raised{.rlim_cur = before.rlim_max, .rlim_max = before.rlim_max};
    checked(::setrlimit(RLIMIT_NOFILE, &raised), "raise the limit on open files");
    return before;
}

}  // namespace tutti::detail
