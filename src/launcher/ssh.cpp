#include "launcher/ssh.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "base/file_io.hpp"
#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"
#include "control/serialize.hpp"

namespace tutti::detail {

namespace {

std::vector<std::string> ssh_command(std::vector<std::string> words, const std::string& host) {
    if (std::filesystem::path(words.front()).filename() == "ssh") {
        // The first value of an option wins. A terminal would alter the configuration, and a master that this ssh left
        // behind would be ended with the job, under its other users.
        words.insert(words.begin() + 1, {"-o", "BatchMode=yes", "-o", "ControlMaster=no", "-T"});
    }
    words.push_back(host);
    words.push_back(fmt::format("'{}' agent", boost::replace_all_copy(own_program(), "'", R"('\'')")));
    return words;
}

/// Without a terminal, this is the only way left for OpenSSH to ask, even from inside a user's script.
std::vector<std::string> environment_without_prompts() {
    std::vector<std::string> entries = own_environment();
    std::erase_if(entries, [](const std::string& entry) { return entry.starts_with("SSH_ASKPASS_REQUIRE="); });
    entries.emplace_back("SSH_ASKPASS_REQUIRE=never");
    return entries;
}

void copy_input_to_output() noexcept {
    constexpr int background_pause_ms = 200;
    std::array<char, 1 << 16> buffer;
    while (true) {
        pollfd readable{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
        ::poll(&readable, 1, -1);
        const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        if (count > 0) {
            if (write_all(STDOUT_FILENO, {buffer.data(), static_cast<std::size_t>(count)}) != 0) return;
        } else if (count < 0 && errno == EIO && ::isatty(STDIN_FILENO) != 0) {
            ::poll(nullptr, 0, background_pause_ms);  // until `fg`; rank 0 may never want input, so the job goes on
        } else if (count == 0 || errno != EAGAIN) {
            return;
        }
    }
}

/// A process, since only one in the shell's job may read a terminal.
pid_t start_input_forwarder(const Descriptor& pipe, const std::string& config, bool with_input, pid_t group) {
    const SignalBlock block;  // for good in the child, which Ctrl-C must not end
    const pid_t forwarder = checked(::fork(), "start a process");
    if (forwarder != 0) return forwarder;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::setpgid(0, group);
    ::dup2(pipe.get(), STDOUT_FILENO);
    ::closefrom(STDERR_FILENO);
    if (write_all(STDOUT_FILENO, config) == 0 && with_input) copy_input_to_output();
    ::_exit(0);
}

std::string read_exactly(std::size_t size) {
    std::optional<std::string> bytes = read_up_to(STDIN_FILENO, size);
    if (!bytes) throw_errno("read the agent's configuration");
    if (bytes->size() == size) return std::move(*bytes);
    throw Error(Errc::system, "the agent got no configuration: the --ssh command must pass its stdin on");
}

}  // namespace

pid_t start_agent(Supervisor& supervisor, const std::vector<std::string>& ssh, const AgentConfig& config,
                  Supervisor::EndHandler on_end) {
    const bool has_rank_0 = config.assignment.ranks.front() == 0;
    const Pipe input = make_pipe();
    const OutputRelay::Streams streams = supervisor.output().open_for_host(has_rank_0);
    const pid_t process =
        supervisor.start_helper({.command = ssh_command(ssh, config.host_name),
                                 .environment = environment_without_prompts(),
                                 .streams = {input.reader.get(), streams.out.get(), streams.error.get()},
                                 .detached = true,
                                 .ignores_user_signals = true},
                                std::move(on_end));
    supervisor.adopt_helper(
        start_input_forwarder(input.writer, frame_of(serialize(config)), has_rank_0, supervisor.reader_group()),
        [](int /*wait_status*/) {});
    return process;
}

AgentConfig receive_config() {
    const std::string header = read_exactly(frame_header_size);
    try {
        return deserialize<AgentConfig>(read_exactly(body_size(header)));
    } catch (const Error&) {
        throw Error(Errc::system, "the launchers do not understand each other: use one version of tutti on all hosts");
    }
}

std::string with_ssh_client_first(const std::string& addresses) {
    const std::string ends = variable_value("SSH_CONNECTION");
    std::vector<std::string> texts;
    for (const Address& address : Address::parse_list(addresses, "the launcher's address"))
        texts.insert(ends.starts_with(address.host + ' ') ? texts.begin() : texts.end(), address.text());
    return fmt::to_string(fmt::join(texts, ","));
}

std::string ssh_ending_text(int wait_status) {
    std::string text = "ssh " + ending_text(wait_status);
    if (exit_status(wait_status) == 127) text += fmt::format("; every host needs {}", quote(own_program()));
    return text;
}

}  // namespace tutti::detail
