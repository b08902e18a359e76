// What the scenarios of fault_rank share. Each is one rank's part in a job that a script of this folder starts.
#pragma once

#include <tutti/tutti.hpp>

#include <initializer_list>
#include <string>
#include <vector>

namespace faults {

using Arguments = std::vector<std::string>;

/// The world rank, also before this process has joined.
int own_rank();

/// Prints "rank 2 " and `text` as one line, at once.
void say(const std::string& text);

/// The world ranks, each after a space.
std::string members_text(const tutti::ProcessSet& set);

/// Says "is wrong: " and exits, where a promise is broken.
[[noreturn]] void fail(const std::string& promise);

inline void require(bool holds, const std::string& promise) {
    if (!holds) fail(promise);
}

/// Waits, without calling tutti, until the script has made this file.
void await_file(const std::string& name);

/// Requires that `action` throws an error with this code, and returns its text.
template <class Action>
std::string require_error(tutti::Errc code, Action action) {
    try {
        action();
    } catch (const tutti::Error& error) {
        require(error.code() == code, std::string("another error was due than: ") + error.what());
        return error.what();
    }
    fail("an error was due");
}

void give_up_buffers(const Arguments& arguments);
void freeze_in_transfers(const Arguments& arguments);
void move_once(const Arguments& arguments);

void abort_beside_stopped(const Arguments& arguments);
void throw_on_one(const Arguments& arguments);
void drop_sets(const Arguments& arguments);
void end_at_once(const Arguments& arguments);
void exit_beside_offload(const Arguments& arguments);
void compute_for_long(const Arguments& arguments);
void lose_among_names(const Arguments& arguments);

void fork_children(const Arguments& arguments);
void fork_and_die(const Arguments& arguments);

void end_beside_helpers(const Arguments& arguments);

void fill_stderr(const Arguments& arguments);
void block_the_sink(const Arguments& arguments);
void end_ahead_of_the_sink(const Arguments& arguments);
void throw_ahead_of_the_sink(const Arguments& arguments);
void leave_ahead_of_the_sink(const Arguments& arguments);
void crowd_the_lock(const Arguments& arguments);
void combine_for_long(const Arguments& arguments);
void await_a_name(const Arguments& arguments);
void join_amid_signals(const Arguments& arguments);

void work(const Arguments& arguments);
void work_without_reading(const Arguments& arguments);
void run_without_subreaper(const Arguments& arguments);
void work_without_streams(const Arguments& arguments);
void close_streams_late(const Arguments& arguments);
void print_quota(const Arguments& arguments);
void time_waits(const Arguments& arguments);
void write_to_dead(const Arguments& arguments);
void keep_dispositions(const Arguments& arguments);
void rejoin(const Arguments& arguments);

void survive(const Arguments& arguments);
void commit(const Arguments& arguments);

}  // namespace faults
