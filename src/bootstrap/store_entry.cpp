#include "bootstrap/store_entry.hpp"

#include <tutti/error.hpp>

#include <cxxabi.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <thread>

#include "base/text.hpp"
#include "control/address.hpp"

namespace tutti::detail {

namespace {

constexpr std::string_view entry_name = "tutti/coordinator";

/// A job's coordinator stays while its rank 0 does, so nothing else shows that its invitation is an old one.
struct UsedInvitations {
    static UsedInvitations& instance() {
        static UsedInvitations& used = *new UsedInvitations;  // a static's destructor may join a job
        return used;
    }

    std::mutex mutex;
    std::set<std::size_t> identities;
};

bool was_used(std::size_t identity) {
    UsedInvitations& used = UsedInvitations::instance();
    const std::scoped_lock hold(used.mutex);
    return used.identities.contains(identity);
}

auto call_store(std::string_view function, int rank, const auto& call) {
    std::string cause = "an exception of unknown type";
    try {
        return call();
    } catch (const std::exception& error) {
        cause = error.what();
    } catch (const abi::__forced_unwind&) {  // the thread is being cancelled
        throw;
    } catch (...) {  // NOLINT(bugprone-empty-catch): reported below
    }
    throw Error(Errc::system,
                fmt::format("cannot join the job: the store's {} has failed on rank {}: {}", function, rank, cause),
                {rank});
}

/// The error does not show the text, which may have a secret.
void require_invitation(std::string_view text) {
    const std::string subject = fmt::format("the store's entry {}", quote(entry_name));
    const std::size_t slash = text.find('/');
    if (slash == std::string_view::npos)
        reject(subject, "is not what rank 0 has set: the store must return it unchanged");
    Address::parse_list(text.substr(slash + 1), "the end of " + subject);
}

}  // namespace

StoreEntry::StoreEntry(Store& store, int rank, std::chrono::milliseconds timeout) noexcept
    : store_(store), rank_(rank), timeout_(timeout), deadline_(timeout) {}

void StoreEntry::publish(const std::string& invitation) {
    call_store("set", rank_, [&] { store_.set(entry_name, invitation); });
    published_ = invitation;
}

void StoreEntry::require_own_invitation() {
    const auto found = call_store("get", rank_, [&] { return store_.get(entry_name, std::chrono::milliseconds(100)); });
    if (found.value_or(published_) == published_) return;
    throw Error(Errc::invalid_argument,
                "the job cannot start: another rank 0 has put its address in the store; give that rank to one process "
                "only, and give each job a store of its own",
                {0});
}

const std::string& StoreEntry::await_invitation() {
    using std::chrono::milliseconds;
    constexpr milliseconds longest_pause{200};
    while (true) {
        std::this_thread::sleep_for(pause_);
        pause_ = std::min(pause_ + pause_ / 4 + milliseconds(1), longest_pause);
        const milliseconds left = time_left();
        if (left.count() <= 0) break;
        std::optional<std::string> found = call_store("get", rank_, [&] { return store_.get(entry_name, left); });
        if (!found) continue;
        require_invitation(*found);
        invitation_ = std::move(*found);
        if (!was_used(identity())) return invitation_;
        problem_ = fmt::format("this process has joined that job as rank {} already", rank_);
    }
    const std::string late = problem_.empty() ? "give all ranks the same store, and one of them the rank 0"
                                              : "the store has only an address that is of no use: " + problem_;
    throw Error(Errc::timeout,
                fmt::format("cannot join the job: rank 0 has not put its address in the store within {}; {}",
                            duration_text(timeout_), late),
                {0});
}

void StoreEntry::note_used() const {
    if (invitation_.empty()) return;
    UsedInvitations& used = UsedInvitations::instance();
    const std::scoped_lock hold(used.mutex);
    used.identities.insert(identity());
}

std::size_t StoreEntry::identity() const { return std::hash<std::string>()(fmt::format("{} {}", rank_, invitation_)); }

}  // namespace tutti::detail
