// Runs the real `tutti` program as a user would.
#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"

namespace tutti::test {

using Words = std::vector<std::string>;

struct Outcome {
    int status = 0;  ///< As a shell gives it.
    std::string out{};
    std::string error{};
};

/// A child in a session of its own. `$TUTTI` in its environment is the program. A wait that takes a minute throws.
class Process {
public:
    enum class Streams { pipes, terminal };

    /// On a terminal, stderr is part of `out`.
    explicit Process(const Words& command, Streams streams = Streams::pipes);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    pid_t id() const { return id_; }
    void type(std::string_view text);

    /// Reads until `text` has appeared `times` times, and returns all of the stream so far.
    std::string await_out(std::string_view text, int times = 1);
    std::string await_error(std::string_view text, int times = 1);

    /// Closes stdin, reads both streams to their end, and waits.
    Outcome finish();

    /// Waits without reading.
    int wait();

private:
    std::string await(int stream, std::string_view text, int times);
    bool read_more();

    pid_t id_ = 0;
    detail::Descriptor input_;
    std::array<detail::Descriptor, 2> outputs_;
    std::array<std::string, 2> texts_;
};

/// `tutti`, then `words`.
Words command(Words words);

/// `tutti run`, `options`, then a shell that runs `script` on each rank.
Words job(Words options, const std::string& script);

/// `tutti run` on `hosts`, which a double for ssh reaches, with all traffic on loopback.
Words on_hosts(const std::string& hosts, const Words& rest);

Outcome run(const Words& command);
Outcome shell(const std::string& script);

Words lines(const std::string& text);
Words sorted_lines(const std::string& text);
bool contains(std::string_view text, std::string_view part);

/// Whether `condition` comes true within a minute.
bool eventually(const std::function<bool()>& condition);

/// Whether no process that a test started, however indirectly, is alive. This process adopts all orphans.
bool nothing_left();

/// Checks that the launcher gave one line, which contains `message`, and ran nothing.
void check_refused(const Outcome& outcome, int status, const std::string& message);

/// Checks the status and the launcher's last line, and that nothing is left.
void check_ending(const Outcome& outcome, int status, const std::string& last_line);

/// The letter that `ps` shows: 'T' for stopped.
char state_of(pid_t process);

}  // namespace tutti::test
