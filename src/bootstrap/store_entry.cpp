#include "bootstrap/store_entry.hpp"

#include <tutti/error.hpp>

#include <cxxabi.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "control/address.hpp"
#include "control/key.hpp"

namespace tutti::detail {

namespace {

constexpr std::string_view entry_name = "tutti/coordinator";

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

SpentInvitations& SpentInvitations::of_process() {
    static SpentInvitations& spent = *new SpentInvitations;  // a static's destructor may join a job
    return spent;
}

void SpentInvitations::add(const Invitation& invitation) {
    const std::scoped_lock hold(mutex_);
    fingerprints_.insert(fingerprint(invitation.secret));
}

bool SpentInvitations::contains(const Invitation& invitation) {
    const std::scoped_lock hold(mutex_);
    return fingerprints_.contains(fingerprint(invitation.secret));
}

StoreEntry::StoreEntry(Store& store, SpentInvitations& spent, JoinAttempts& attempts, std::string given_key) noexcept
    : store_(store),
      spent_(spent),
      attempts_(attempts),
      given_key_(std::move(given_key)),
      connect_limit_(std::min(std::chrono::milliseconds(1000), attempts.timeout() / 4)) {}

ContactInfo StoreEntry::contact_in(const Invitation& invitation) const {
    ContactInfo contact = invitation.contact(given_key_);
    // The entry may be that of an earlier job, whose port anything may have by now.
    contact.has_started = contact.has_candidates = true;
    contact.job = fingerprint(invitation.secret);
    return contact;
}

void StoreEntry::publish(const Invitation& invitation) {
    call_store("set", attempts_.rank(), [&] { store_.set(entry_name, invitation.text()); });
    invitation_ = invitation;
}

void StoreEntry::require_findable() {
    if (attempts_.rank() != 0) return;
    const auto found = call_store("get", 0, [&] { return store_.get(entry_name, check_wait_); });
    if (!found) check_wait_ = std::min(2 * check_wait_, std::chrono::milliseconds(1600));
    if (!found || *found == invitation_.text()) return;
    throw Error(Errc::invalid_argument,
                "the job cannot start: another rank 0 has put its address in the store; give that rank to one process "
                "only, and give each job a store of its own",
                {0});
}

std::optional<ContactInfo> StoreEntry::read(RunClock::time_point now) {
    const std::chrono::milliseconds left = attempts_.time_left(now);
    if (left.count() == 0) {
        const std::string& problem = attempts_.problem();
        const std::string late = problem.empty() ? "give all ranks the same store, and one of them the rank 0"
                                                 : "the store has only an address that is of no use: " + problem;
        throw Error(Errc::timeout,
                    fmt::format("cannot join the job: rank 0 has not put its address in the store within {}; {}",
                                duration_text(attempts_.timeout()), late),
                    {0});
    }
    const auto found = call_store("get", attempts_.rank(), [&] { return store_.get(entry_name, left); });
    if (!found) return std::nullopt;
    require_invitation(*found);
    invitation_ = Invitation::parse(*found);
    if (!spent_.contains(invitation_)) return contact_in(invitation_);
    attempts_.note_problem("this process has joined that job already");
    return std::nullopt;
}

std::chrono::milliseconds StoreEntry::connect_limit(RunClock::time_point now) const noexcept {
    return std::min(connect_limit_, attempts_.time_left(now));
}

bool StoreEntry::retries_connecting(const Error& error) {
    if (error.code() != Errc::peer_lost && error.code() != Errc::timeout) return false;
    if (error.code() == Errc::timeout) connect_limit_ = std::min(2 * connect_limit_, std::chrono::milliseconds(16'000));
    attempts_.note_problem(error.what());
    return true;
}

}  // namespace tutti::detail
