#include "bootstrap/launcher/supervisor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include <csignal>
#include <map>

#include "base/log.hpp"
#include "bootstrap/coordinator_server.hpp"
#include "bootstrap/key.hpp"
#include "bootstrap/launcher/descendants.hpp"
#include "bootstrap/launcher/output.hpp"
#include "bootstrap/launcher/shutdown.hpp"
#include "bootstrap/launcher/spawn.hpp"

namespace tutti::detail {

namespace {

namespace asio = boost::asio;

constexpr rlim_t descriptors_per_rank = 3;  // stdout, stderr and the coordinator's socket
constexpr rlim_t spare_descriptors = 32;

/// How long an interrupted launcher waits for a reader to take the last output.
constexpr std::chrono::seconds last_output_patience{1};

class Supervisor final : Shutdown::Means {
public:
    Supervisor(const Job& job, Descriptor front)
        : job_(job),
          front_(loop_, front.release()),
          output_(loop_, job.tag_output),
          shutdown_(*this, job.size, job.grace),
          coordinator_(loop_, job.size, Venue::at(Address::random()), given_key(),
                       [this](int rank, std::string reason) { shutdown_.rank_fell_silent(rank, std::move(reason)); }) {
        // Schedulers signal every process of a job, this one included.
        for (const int signal : ending_signals()) signals_.add(signal);
        // The front's mask stays, but for these: with TTOU blocked, a background group may write to the terminal.
        sigset_t handled;
        ::sigemptyset(&handled);
        ::sigaddset(&handled, SIGCHLD);
        for (const int signal : ending_signals()) ::sigaddset(&handled, signal);
        ::sigprocmask(SIG_UNBLOCK, &handled, nullptr);
    }

    void start(std::span<const Seat> seats, pid_t front_group) {
        const rlimit limit = reserve_descriptors(descriptors_per_rank * seats.size() + spare_descriptors);
        const Descriptor nothing(checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
        // Only the shell's job may read its terminal. Other ranks get groups of their own, and so each signal once.
        const pid_t reader_group = ::isatty(STDIN_FILENO) != 0 ? front_group : 0;
        for (const Seat& seat : seats) {
            const OutputRelay::Streams streams = output_.open(seat.rank);
            const pid_t process = spawn_process({
                .command = job_.command,
                .environment = environment_for(seat, job_.size, coordinator_.address()),
                .streams = {seat.rank == 0 ? STDIN_FILENO : nothing.get(), streams.out.get(), streams.error.get()},
                .processors = seat.processors,
                .group = seat.rank == 0 ? reader_group : 0,
                .descriptor_limit = limit,
            });
            ranks_.emplace(process, seat.rank);
        }
    }

    int run() {
        await_signal();
        await_notice();
        loop_.run();
        return status_;
    }

private:
    void await_signal() {
        signals_.async_wait([this](auto error, int signal) {
            if (error) return;
            if (signal == SIGCHLD) {
                reap();
            } else if (shutdown_.interruption() == 0) {
                interrupt({.signal = signal});
            }
            await_signal();
        });
    }

    void await_notice() {
        front_.async_read_some(asio::buffer(&notice_, sizeof notice_), [this](auto error, std::size_t /*size*/) {
            if (error) {
                kill_descendants();
                loop_.stop();
                return;
            }
            interrupt(notice_);
            await_notice();
        });
    }

    void interrupt(const Notice& notice) {
        shutdown_.interrupt(notice.signal, notice.reached_group);
        if (finished_) {
            if (status_ == 0) status_ = 128 + notice.signal;
            stop_soon();
        } else if (notice.urgent) {
            shutdown_.kill();
        }
    }

    void reap() {
        int wait_status = 0;
        for (pid_t process = 0; (process = ::waitpid(-1, &wait_status, WNOHANG)) > 0;) {
            if (const auto rank = ranks_.extract(process)) ended(rank.mapped(), wait_status);
        }
        shutdown_.reaped(!ranks_.empty() || has_children());
    }

    void ended(int rank, int wait_status) {
        shutdown_.rank_ended(rank, wait_status);
        coordinator_.process_ended(rank, ending_text(wait_status));
    }

    void signal_job(int signal, pid_t spared_group) override {
        signal_descendants(::getpid(), signal, spared_group);
        signal_descendants(::getpid(), SIGCONT);  // a stopped process would not act on it
    }

    void set_timer(std::chrono::milliseconds delay) override {
        timer_.expires_after(delay);
        timer_.async_wait([this](auto cancelled) {
            if (!cancelled && timer_.expiry() <= std::chrono::steady_clock::now()) shutdown_.time_is_up();
        });
    }

    void finish() override {
        finished_ = true;
        kill_descendants();
        for (const auto& [process, rank] : std::exchange(ranks_, {})) ended(rank, W_EXITCODE(0, SIGKILL));
        const Verdict verdict =
            judge(shutdown_.fates(), coordinator_.suspects(), coordinator_.first_fault(), shutdown_.interruption());
        coordinator_.close();
        status_ = verdict.status;

        output_.drain();
        const bool cut_off_by_reader = status_ == 128 + SIGPIPE && output_.reader_left();
        if (!verdict.summary.empty() && !cut_off_by_reader) output_.say(verdict.summary);
        output_.flush([this] { stop_after_output(); });
        if (shutdown_.interruption() != 0) stop_soon();
    }

    void stop_after_output() {
        if (const std::string failure = output_.failure(); !failure.empty()) {
            output_.say(failure);
            status_ = std::max(status_, 1);
        }
        output_.flush([this] { loop_.stop(); });
    }

    void stop_soon() {
        if (std::exchange(stopping_, true)) return;
        timer_.expires_after(last_output_patience);
        timer_.async_wait([this](auto /*cancelled*/) { loop_.stop(); });
    }

    const Job& job_;
    asio::io_context loop_;
    asio::signal_set signals_{loop_, SIGCHLD};
    asio::steady_timer timer_{loop_};
    asio::posix::stream_descriptor front_;
    Notice notice_;
    OutputRelay output_;
    Shutdown shutdown_;
    CoordinatorServer coordinator_;
    std::map<pid_t, int> ranks_;  // those that run
    bool finished_ = false;
    bool stopping_ = false;
    int status_ = 0;
};

[[noreturn]] void give_up(const std::exception& error, int status) {
    kill_descendants();
    log(error.what());
    ::_exit(status);
}

}  // namespace

std::vector<int> ending_signals() {
    std::vector signals{SIGINT, SIGTERM, SIGQUIT};
    struct sigaction hang_up{};
    ::sigaction(SIGHUP, nullptr, &hang_up);
    if (hang_up.sa_handler != SIG_IGN) signals.push_back(SIGHUP);
    return signals;
}

void supervise(const Job& job, std::span<const Seat> seats, Descriptor front) noexcept {
    try {
        const pid_t front_group = ::getpgrp();
        checked(::setpgid(0, 0), "make a process group");
        adopt_orphans();
        ::prctl(PR_SET_PDEATHSIG, SIGCONT);  // the front may die while the job is suspended
        ::prctl(PR_SET_NAME, "supervisor");  // `killall -9 tutti` must leave one of the two to clean up
        std::signal(SIGPIPE, SIG_IGN);

        Supervisor supervisor(job, std::move(front));
        supervisor.start(seats, front_group);
        // No destructor runs: it would wait for a thread that may be writing to a reader that never reads.
        ::_exit(supervisor.run());
    } catch (const CannotExecute& error) {
        give_up(error, error.status());
    } catch (const std::exception& error) {
        give_up(error, 1);
    }
}

}  // namespace tutti::detail
