#include "processes.hpp"

#include "base/descriptor.hpp"
#include "base/log.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>

namespace tutti::test {

/// Memory that the ranks and their parent share.
struct Board {
    struct Entry {
        std::array<char, 4096> address;
        std::size_t address_size;
        std::atomic<bool> ended;
    };

    std::array<Entry, 8> entries;
    std::atomic<int> opened;
    std::atomic<bool> flag;
};

namespace {

using detail::checked;

auto make_board() {
    void* memory = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) detail::throw_errno("map the board");
    const auto unmap = [](Board* board) { ::munmap(board, sizeof(Board)); };
    return std::unique_ptr<Board, decltype(unmap)>(new (memory) Board{}, unmap);
}

/// Collects what several processes write to a stream.
class Capture {
public:
    Capture() : file_(checked(::memfd_create("capture", 0), "make a file")) { ::fcntl(file_.get(), F_SETFL, O_APPEND); }

    void replace(int stream) const { ::dup2(file_.get(), stream); }

    std::string text() const {
        std::string text(1 << 16, '\0');
        text.resize(checked(::pread(file_.get(), text.data(), text.size(), 0), "read what was captured"));
        return text;
    }

private:
    detail::Descriptor file_;
};

/// Ends through `exit`, so that what libraries do then is tested too.
[[noreturn]] void run_rank(Process process, const std::function<void(Process&)>& body) {
    ::alarm(2 * wait_limit.count());
    try {
        body(process);
    } catch (const std::exception& error) {
        detail::finish_log();
        std::fprintf(stderr, "rank %d: %s\n", process.rank(), error.what());
        std::_Exit(1);
    }
    std::exit(0);
}

}  // namespace

Peer Process::join() {
    Board::Entry& own = board_.entries.at(rank_);
    own.address_size = network_.open(rank_).copy(own.address.data(), own.address.size());
    ++board_.opened;
    eventually("every rank joins", [&] { return board_.opened == size_; });
    std::vector<std::string> addresses;
    for (const Board::Entry& entry : std::span(board_.entries).first(size_)) {
        addresses.emplace_back(entry.address.data(), entry.address_size);
    }
    return {network_.connect(rank_, addresses), rank_, size_};
}

void Process::raise_flag() { board_.flag = true; }
bool Process::flag_is_raised() const { return board_.flag; }
bool Process::has_ended(int rank) const { return board_.entries.at(rank).ended; }

Outcome run_processes(Network& network, int size, const std::function<void(Process&)>& body) {
    const auto board = make_board();
    const Capture output;
    const Capture errors;
    std::fflush(nullptr);
    std::vector<pid_t> children;
    for (int rank = 0; rank < size; ++rank) {
        children.push_back(checked(::fork(), "fork a rank"));
        if (children.back() != 0) continue;
        output.replace(STDOUT_FILENO);
        errors.replace(STDERR_FILENO);
        run_rank({network, *board, rank, size}, body);
    }

    std::vector<int> statuses(size);
    for (int rank = size - 1; rank >= 0; --rank) {
        int status = 0;
        checked(::waitpid(children[rank], &status, 0), "wait for a rank");
        statuses[rank] = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        board->entries.at(rank).ended = true;
    }
    return {statuses, output.text(), errors.text()};
}

}  // namespace tutti::test
