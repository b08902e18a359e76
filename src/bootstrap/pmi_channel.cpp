#include <tutti/error.hpp>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "base/deadline.hpp"
#include "base/descriptor.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"
#include "bootstrap/channel.hpp"

namespace tutti::detail {

namespace {

/// Requests and answers are lines of `name=value` words.
class PmiChannel final : public Channel {
public:
    // A copy, since the program's MPI closes the original when it ends.
    explicit PmiChannel(int descriptor)
        : socket_(checked(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "use the launcher's descriptor PMI_FD")) {}

    ~PmiChannel() {
        if (::getpid() == owner_ && is_idle_) if_memory_allows([&] { ask("cmd=finalize", std::chrono::seconds(1)); });
    }

    std::string share(const std::optional<std::string>& payload, std::chrono::milliseconds timeout) override {
        const auto demand = [&](const std::string& request) {
            const std::optional<std::string> answer = ask(request, timeout);
            if (!answer) {
                throw Error(Errc::timeout, fmt::format("the job cannot start: not all ranks joined within {}, and the "
                                                       "launcher does not say which are missing",
                                                       duration_text(timeout)));
            }
            if (const std::string code = field(*answer, "rc"); answer->empty() || (!code.empty() && code != "0")) {
                throw Error(Errc::system, fmt::format("the launcher answered {} to PMI's {}: to do without it, set "
                                                      "TUTTI_COORDINATOR and TUTTI_KEY",
                                                      quote(*answer), field(request, "cmd")));
            }
            return *answer;
        };
        demand("cmd=init pmi_version=1 pmi_subversion=1");
        const std::string entry =
            fmt::format("kvsname={} key=tutti-coordinator", field(demand("cmd=get_my_kvsname"), "kvsname"));
        if (payload) demand(fmt::format("cmd=put {} value={}", entry, *payload));
        demand("cmd=barrier_in");
        return payload ? *payload : field(demand("cmd=get " + entry), "value");
    }

private:
    static std::string field(const std::string& line, const std::string& name) {
        const std::size_t found = (' ' + line).find(' ' + name + '=');
        if (found == std::string::npos) return {};
        const std::size_t begin = found + name.size() + 1;
        return line.substr(begin, line.find(' ', begin) - begin);
    }

    /// The answer, which is empty if the launcher has gone, or nothing if none comes in time.
    std::optional<std::string> ask(std::string request, std::chrono::milliseconds timeout) {
        constexpr std::size_t longest = 4096;
        const Deadline deadline(timeout);
        is_idle_ = false;
        request += '\n';
        if (::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) return "";
        std::string answer;
        while (!answer.ends_with('\n')) {
            if (deadline.has_passed()) return std::nullopt;
            if (pollfd watched{socket_.get(), POLLIN, 0}; ::poll(&watched, 1, deadline.left_for_poll()) <= 0) continue;
            if (answer.size() == longest || ::recv(socket_.get(), &answer.append(1, ' ').back(), 1, 0) != 1) return "";
        }
        is_idle_ = true;
        answer.pop_back();
        return answer;
    }

    Descriptor socket_;
    pid_t owner_ = ::getpid();
    bool is_idle_ = false;
};

}  // namespace

Channel* pmi_channel() {
    const char* const descriptor = std::getenv("PMI_FD");
    if (descriptor == nullptr) return nullptr;
    static PmiChannel channel(static_cast<int>(std::strtol(descriptor, nullptr, 10)));
    return &channel;
}

}  // namespace tutti::detail
