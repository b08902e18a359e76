#include "bootstrap/launcher/verdict.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

std::string signal_text(int signal) { return fmt::format("signal {} ({})", signal, ::strsignal(signal)); }

/// A rank that goes too early with status 0 makes others fail, and only the fault tells.
bool blames_another(const Fault& fault, int rank) {
    return fault.code == Errc::peer_lost && !fault.ranks.empty() && std::ranges::count(fault.ranks, rank) == 0;
}

}  // namespace

int exit_status(int wait_status) noexcept {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string ending_text(int wait_status) {
    if (WIFSIGNALED(wait_status)) return "was killed by " + signal_text(WTERMSIG(wait_status));
    return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

std::string host_suffix(const std::string& host) { return host.empty() ? "" : fmt::format(" (host {})", host); }

Verdict judge(std::span<const Fate> fates, std::span<const int> suspects, const std::optional<Fault>& first_fault,
              int interruption) {
    const auto cause = std::ranges::find_if(suspects, [&](int rank) { return fates[rank].failed(); });
    if (cause == suspects.end()) {
        if (interruption == 0) return {};
        return {128 + interruption, "the job was ended by " + signal_text(interruption)};
    }

    const Fate& fate = fates[*cause];
    const int wait_status = fate.wait_status.value_or(0);
    std::string summary = fmt::format("rank {} {}", *cause, fate.silence.value_or(ending_text(wait_status)));
    summary += host_suffix(fate.host);
    if (first_fault && blames_another(*first_fault, *cause)) summary += ", after this error: " + first_fault->message;
    const auto ended =
        std::ranges::count_if(fates, [](const Fate& other) { return other.signalled && !other.silence; });
    if (ended > 0) summary += fmt::format("; the launcher ended {} other rank{}", ended, ended == 1 ? "" : "s");
    return {std::max(exit_status(wait_status), 1), summary};
}

}  // namespace tutti::detail
