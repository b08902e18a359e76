// A loss near the end of the start-up. A forked child joins as the slow rank 0, and the test plays the coordinator and
// rank 1, so it decides the order of all events.
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "bootstrap/joining/host_probe.hpp"
#include "bootstrap/joining/join.hpp"
#include "unit/bootstrap/variables.hpp"
#include "unit/control/served_job.hpp"

namespace tutti::detail {
namespace {

/// The exit status of rank 0.
enum StartupResult : std::uint8_t { saw_rank_one_lost = 10, saw_coordinator_lost, could_not_start, saw_something_else };

/// Joins, and then reads the coordinator's next message, as the progress thread would.
StartupResult start_rank_zero(const Settings& settings, const Placement& placement) {
    std::optional<Joined> joined;
    try {
        joined = join(settings, placement);
        const auto gone = std::get<Gone>(joined->control.connection->receive(20s).value());
        return gone.rank == 1 && !gone.left ? saw_rank_one_lost : saw_something_else;
    } catch (const Error& error) {
        if (error.code() != Errc::peer_lost) return saw_something_else;
        return joined ? saw_coordinator_lost : could_not_start;
    } catch (const std::exception&) {
        return saw_something_else;
    }
}

bool is_stream_socket(int descriptor) {
    int type = 0;
    socklen_t size = sizeof type;
    return ::getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

/// Rank 0 is stopped after it has sent its offer for the last round, and the coordinator has yet to read that offer.
struct SlowStartup : ServedJob {
    SlowStartup() {
        use_only({{"TUTTI_KEY", key}});
        Settings settings;
        settings.gpu = false;
        Placement placement{.size = 2, .coordinator = server.address(), .is_launched = true};
        child = checked(::fork(), "fork");
        if (child == 0) ::_exit(start_rank_zero(settings, placement));

        placement.rank = 1;
        one = join(1, 1h, PeerInfo::of_this_rank(settings, placement, wakeup_socket.address(), "").text());
        take<Offers>(*one);
        one->send(Offer{HostProbe{{0, 1}}.offer()});
        take<Offers>(*one);
        one->send(Offer{});
        take<Offers>(*one);

        std::vector<pollfd> sockets;
        for (int socket = STDERR_FILENO + 1; socket < 256; ++socket) {
            if (is_stream_socket(socket)) sockets.push_back({socket, POLLIN, 0});
        }
        REQUIRE(::poll(sockets.data(), sockets.size(), 20'000) == 1);
        ::kill(child, SIGSTOP);
        int status = 0;
        REQUIRE(::waitpid(child, &status, WUNTRACED) == child);
        REQUIRE(WIFSTOPPED(status));
    }
    SlowStartup(const SlowStartup&) = delete;

    ~SlowStartup() {
        if (child > 0 && ::kill(child, SIGKILL) == 0) ::waitpid(child, nullptr, 0);
    }

    int resume_rank_zero() {
        int status = 0;
        ::kill(child, SIGCONT);
        ::waitpid(std::exchange(child, 0), &status, 0);
        return WEXITSTATUS(status);
    }

    WakeupSocket wakeup_socket;
    pid_t child = 0;
};

TEST_CASE_FIXTURE(SlowStartup, "once a rank has started, a slower one starts too, and then sees the loss") {
    CHECK(wakeup_socket.take_host_memory());  // rank 1 needs nothing more from rank 0
    one->send(Offer{});
    take<Offers>(*one);
    StartupResult expected = saw_rank_one_lost;
    SUBCASE("the coordinator sees a connection end") {
        one.reset();
        serve_until([&] { return !server.root_causes().suspects().empty(); });
    }
    SUBCASE("the launcher sees a process end") { server.process_ended(1, "was killed"); }
    SUBCASE("the coordinator itself ends") {
        server.close();
        expected = saw_coordinator_lost;
    }
    CHECK(resume_rank_zero() == expected);
}

TEST_CASE_FIXTURE(SlowStartup, "no rank starts after a loss, even if the lost rank had finished its own part") {
    one->send(Offer{});
    server.process_ended(1, "was killed");
    context.poll();  // answers the last round, after the report of the loss
    CHECK(resume_rank_zero() == could_not_start);
}

}  // namespace
}  // namespace tutti::detail
