#include "bootstrap/launcher/descendants.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "base/descriptor.hpp"

namespace tutti::detail {

namespace {

struct Relative {
    pid_t id = 0;
    pid_t parent = 0;
    pid_t group = 0;
};

/// All of /proc is read because many kernels are built without /proc/PID/task/TID/children.
std::multimap<pid_t, Relative> processes_by_parent() {
    std::multimap<pid_t, Relative> processes;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
        Relative process;
        if (!(std::istringstream(entry.path().filename()) >> process.id)) continue;

        // "ID (NAME) STATE PARENT GROUP ...", where NAME can hold any character.
        std::string stat;
        std::getline(std::ifstream(entry.path() / "stat"), stat, '\0');
        char state = 0;
        if (std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> process.parent >> process.group) {
            processes.emplace(process.parent, process);
        }
    }
    return processes;
}

std::vector<Relative> descendants(pid_t ancestor, std::span<const pid_t> spared = {}) {
    auto processes = processes_by_parent();
    std::vector<Relative> found;
    const auto add_children_of = [&](pid_t parent) {
        while (const auto child = processes.extract(parent)) {
            if (std::ranges::find(spared, child.mapped().id) == spared.end()) found.push_back(child.mapped());
        }
    };
    add_children_of(ancestor);
    for (std::size_t next = 0; next < found.size();) add_children_of(found[next++].id);
    return found;
}

}  // namespace

void adopt_orphans() { checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper"); }

bool has_children() noexcept {
    siginfo_t info{};
    return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

std::vector<pid_t> children() {
    std::vector<pid_t> ids;
    if (!has_children()) return ids;
    for (const Relative& process : descendants(::getpid())) {
        if (process.parent == ::getpid()) ids.push_back(process.id);
    }
    return ids;
}

void signal_descendants(pid_t ancestor, int signal, pid_t spared_group, std::span<const pid_t> spared_children) {
    for (const Relative& process : descendants(ancestor, spared_children)) {
        if (spared_group == 0 || process.group != spared_group) ::kill(process.id, signal);
    }
}

void kill_descendants(std::span<const pid_t> spared_children) {
    // Whatever is forked during one pass has been adopted by the next. A pass that kills no child leaves only processes
    // of other users, which nothing here can end.
    while (has_children()) {
        std::vector<pid_t> killed;
        for (const Relative& process : descendants(::getpid(), spared_children)) {
            if (::kill(process.id, SIGKILL) == 0 && process.parent == ::getpid()) killed.push_back(process.id);
        }
        if (killed.empty()) return;
        for (const pid_t child : killed) ::waitpid(child, nullptr, 0);
    }
}

}  // namespace tutti::detail
