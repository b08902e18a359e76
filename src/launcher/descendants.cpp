#include "launcher/descendants.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// Where orphans cannot be adopted: the name of a variable that all descendants inherit. Otherwise empty.
std::string descendant_mark;

struct ProcessInfo {
    pid_t id = 0;
    pid_t parent = 0;
    pid_t group = 0;
    std::uint64_t blocked = 0;  ///< Signals, with bit 0 for signal 1.
    std::uint64_t caught = 0;

    /// A blocked signal is awaited with `sigwait` or `signalfd`.
    bool expects(int signal) const { return ((blocked | caught) >> (signal - 1) & 1U) != 0; }
};

/// By parent.
using ProcessTable = std::multimap<pid_t, ProcessInfo>;

/// Empty if the process has gone, or is another user's.
std::string read_about(pid_t process, std::string_view file) {
    std::ostringstream text;
    text << std::ifstream(fmt::format("/proc/{}/{}", process, file)).rdbuf();
    return text.str();
}

/// "ID (NAME) STATE PARENT GROUP ...", where NAME can hold any character. The parent is 0 if the process has gone.
ProcessInfo describe(pid_t id) {
    constexpr int fields_from_group_to_blocked = 26;
    const std::string stat = read_about(id, "stat");
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    ProcessInfo process{.id = id};
    std::string skipped;
    fields >> skipped >> process.parent >> process.group;
    for (int field = 0; field < fields_from_group_to_blocked; ++field) fields >> skipped;
    fields >> process.blocked >> skipped >> process.caught;
    return process;
}

/// All of /proc is read because many kernels are built without /proc/PID/task/TID/children.
ProcessTable read_processes() {
    ProcessTable processes;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
        pid_t id = 0;
        if (!(std::istringstream(entry.path().filename()) >> id)) continue;
        const ProcessInfo process = describe(id);
        processes.emplace(process.parent, process);
    }
    return processes;
}

/// Moves the descendants of `ancestor` out of `processes`, parents first.
std::vector<ProcessInfo> take_descendants(ProcessTable& processes, pid_t ancestor) {
    std::vector<ProcessInfo> found;
    const auto add_children_of = [&](pid_t parent) {
        while (const auto child = processes.extract(parent)) found.push_back(child.mapped());
    };
    add_children_of(ancestor);
    for (std::size_t next = 0; next < found.size();) add_children_of(found[next++].id);
    return found;
}

std::vector<ProcessInfo> descendants(pid_t ancestor, std::span<const pid_t> spared = {}) {
    ProcessTable processes = read_processes();
    std::erase_if(processes, [&](const auto& entry) { return std::ranges::count(spared, entry.second.id) > 0; });
    for (const pid_t child : spared) take_descendants(processes, child);
    std::vector<ProcessInfo> found = take_descendants(processes, ancestor);
    if (adopts_orphans() || ancestor != ::getpid()) return found;

    for (const auto& [parent, process] : processes) {
        if (read_about(process.id, "environ").find(descendant_mark) != std::string::npos) found.push_back(process);
    }
    return found;
}

/// Those of `root` and its descendants that match, and have no ancestor among them that does.
std::vector<pid_t> nearest(const ProcessTable& processes, pid_t root, const auto& matches) {
    std::vector<pid_t> found;
    for (std::vector unseen{describe(root)}; !unseen.empty();) {
        const ProcessInfo process = unseen.back();
        unseen.pop_back();
        if (matches(process)) {
            found.push_back(process.id);
            continue;
        }
        for (auto [child, end] = processes.equal_range(process.id); child != end; ++child)
            unseen.push_back(child->second);
    }
    return found;
}

bool has_children() noexcept {
    siginfo_t info{};
    return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool may_have_descendants() noexcept { return has_children() || !adopts_orphans(); }

}  // namespace

void adopt_orphans() {
    if (!adopts_orphans() || ::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0) return;
    descendant_mark =
        fmt::format("STARTED_BY_TUTTI_{}_{}", ::getpid(), std::chrono::system_clock::now().time_since_epoch().count());
    checked(::setenv(descendant_mark.c_str(), "1", 1), "set a variable");
}

bool adopts_orphans() noexcept { return descendant_mark.empty(); }

bool sees_processes() { return !read_about(::getpid(), "stat").empty(); }

std::vector<pid_t> children() {
    std::vector<pid_t> ids;
    if (!has_children()) return ids;
    for (const ProcessInfo& process : descendants(::getpid())) {
        if (process.parent == ::getpid()) ids.push_back(process.id);
    }
    return ids;
}

bool has_descendants(std::span<const pid_t> spared_children) {
    return may_have_descendants() && !descendants(::getpid(), spared_children).empty();
}

void signal_descendants(pid_t ancestor, int signal, pid_t spared_group, std::span<const pid_t> spared_children) {
    for (const ProcessInfo& process : descendants(ancestor, spared_children)) {
        if (spared_group == 0 || process.group != spared_group) ::kill(process.id, signal);
    }
}

void signal_handlers(std::span<const pid_t> roots, int signal) {
    const auto expects = [&](const ProcessInfo& process) { return process.expects(signal); };
    // A bash script that traps EXIT catches every deadly signal, down to the most obscure, only to clean up and die.
    const auto singles_out = [&](const ProcessInfo& process) {
        return expects(process) && !process.expects(SIGVTALRM);
    };
    const ProcessTable processes = read_processes();
    for (const pid_t root : roots) {
        std::vector<pid_t> receivers = nearest(processes, root, singles_out);
        if (receivers.empty()) receivers = nearest(processes, root, expects);
        if (receivers.empty()) receivers = {root};
        for (const pid_t receiver : receivers) ::kill(receiver, signal);
    }
}

void kill_descendants(std::span<const pid_t> spared_children) {
    // Whatever is forked during one pass is found by the next. A pass that kills nothing new leaves only processes of
    // other users, which nothing here can end.
    std::set<pid_t> killed;
    for (bool has_killed = true; has_killed && may_have_descendants();) {
        has_killed = false;
        std::vector<pid_t> to_reap;
        for (const ProcessInfo& process : descendants(::getpid(), spared_children)) {
            if (::kill(process.id, SIGKILL) != 0) continue;
            if (process.parent == ::getpid()) to_reap.push_back(process.id);
            has_killed |= killed.insert(process.id).second || process.parent == ::getpid();
        }
        for (const pid_t child : to_reap) ::waitpid(child, nullptr, 0);
    }
}

}  // namespace tutti::detail
