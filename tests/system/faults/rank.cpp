// Usage: fault_rank SCENARIO [ARGUMENT...]
//
// Exits with 0, with 3 after an error of tutti's that the scenario let through, with 4 if a promise is broken, and with
// 5 after any other exception.
#include "rank.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <thread>

namespace faults {

int own_rank() {
    const char* const rank = std::getenv("TUTTI_RANK");
    return rank != nullptr ? std::stoi(rank) : 0;
}

void say(const std::string& text) {
    std::printf("rank %d %s\n", own_rank(), text.c_str());
    std::fflush(stdout);
}

std::string members_text(const tutti::ProcessSet& set) {
    std::string text;
    for (const int member : set.members()) text.append(" ").append(std::to_string(member));
    return text;
}

void fail(const std::string& promise) {
    say("is wrong: " + promise);
    ::_exit(4);
}

void await_file(const std::string& name) {
    for (int turn = 0; !std::filesystem::exists(name); ++turn) {
        require(turn < 12'000, "the file " + name + " never came");
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
}

}  // namespace faults

int main(int argc, char** argv) try {
    using namespace faults;
    const std::map<std::string, void (*)(const Arguments&)> scenarios{
        {"give-up-buffers", give_up_buffers},
        {"freeze-in-transfers", freeze_in_transfers},
        {"move-once", move_once},
        {"abort-beside-stopped", abort_beside_stopped},
        {"throw-on-one", throw_on_one},
        {"drop-sets", drop_sets},
        {"end-at-once", end_at_once},
        {"exit-beside-offload", exit_beside_offload},
        {"compute-for-long", compute_for_long},
        {"lose-among-names", lose_among_names},
        {"fork-children", fork_children},
        {"fork-and-die", fork_and_die},
        {"end-beside-helpers", end_beside_helpers},
        {"fill-stderr", fill_stderr},
        {"block-the-sink", block_the_sink},
        {"end-ahead-of-the-sink", end_ahead_of_the_sink},
        {"throw-ahead-of-the-sink", throw_ahead_of_the_sink},
        {"leave-ahead-of-the-sink", leave_ahead_of_the_sink},
        {"crowd-the-lock", crowd_the_lock},
        {"combine-for-long", combine_for_long},
        {"await-a-name", await_a_name},
        {"join-amid-signals", join_amid_signals},
        {"work", work},
        {"work-without-reading", work_without_reading},
        {"run-without-subreaper", run_without_subreaper},
        {"work-without-streams", work_without_streams},
        {"close-streams-late", close_streams_late},
        {"print-quota", print_quota},
        {"time-waits", time_waits},
        {"write-to-dead", write_to_dead},
        {"keep-dispositions", keep_dispositions},
        {"rejoin", rejoin},
        {"survive", survive},
        {"commit", commit},
    };
    require(argc > 1 && scenarios.contains(argv[1]), "the first argument names a scenario");
    scenarios.at(argv[1])({argv + 2, argv + argc});
    say("is done");
} catch (const tutti::Error& error) {
    faults::say(std::string("is out: ") + error.what());
    return 3;
} catch (const std::exception& error) {
    faults::say(std::string("threw: ") + error.what());
    return 5;
}
