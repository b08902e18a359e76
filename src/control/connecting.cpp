#include "control/connecting.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail {

// Among candidates any other coordinator may listen, and its refusal of the key would end the search.
RankHandshake::RankHandshake(const ContactInfo& contact)
    : handshake_{contact.key}, job_(contact.job), accepts_unnamed_job_(!contact.has_candidates) {}

std::optional<Proof> RankHandshake::take(const Message& message) {
    if (const auto* challenge = std::get_if<Challenge>(&message); challenge != nullptr && !has_answered()) {
        if (!job_.empty() && challenge->job != job_ && !(challenge->job.empty() && accepts_unnamed_job_))
            throw Error(Errc::invalid_argument, "it is another job's: give each job an address of its own");
        handshake_.job = challenge->job;
        handshake_.coordinator_challenge = challenge->challenge;
        handshake_.rank_challenge = random_key();
        return Proof{handshake_.rank_challenge, handshake_.proof(Handshake::Prover::rank)};
    }
    if (const auto* refused = std::get_if<Refused>(&message))
        throw Error(Errc::invalid_argument, fmt::format("it answered {}", quote(refused->fault.message)));
    const auto* proof = std::get_if<Proof>(&message);
    if (proof == nullptr || !has_answered() || !handshake_.is_proof(Handshake::Prover::coordinator, proof->proof))
        throw Error(Errc::invalid_argument, "it does not know the job's key");
    is_proven_ = true;
    return std::nullopt;
}

std::optional<Proof> answer_proof(const std::string& key, const Challenge& sent, const Message& message) {
    const auto* const proof = std::get_if<Proof>(&message);
    if (proof == nullptr) return std::nullopt;
    const Handshake handshake{key, sent.challenge, proof->challenge, sent.job};
    if (!handshake.is_proof(Handshake::Prover::rank, proof->proof)) return std::nullopt;
    return Proof{.proof = handshake.proof(Handshake::Prover::coordinator)};
}

void ConnectAttempts::note_silence() {
    is_listening_ = true;
    cause_ = "what listens there is silent";
}

void ConnectAttempts::note_failure(const Address& address, const Error& error, Stage stage) {
    if (stage != Stage::dialled || cause_.empty()) cause_ = error.what();
    if (contact_.has_candidates && stage != Stage::answered) return;
    is_listening_ |= stage != Stage::dialled;
    if (error.code() == Errc::peer_lost || refusal_) return;
    refusal_.emplace(error.code(), fmt::format("cannot join the coordinator at {}: {}", address.text(), error.what()));
}

std::chrono::milliseconds ConnectAttempts::end_round(bool is_late) {
    if (refusal_) throw Error(*refusal_);
    const std::vector<int> culprits(contact_.is_in_rank_zero ? 1 : 0, 0);
    const char* const holder = contact_.is_in_rank_zero ? "rank 0" : "its `tutti run`";
    const std::string problem =
        fmt::format("cannot reach the coordinator at {} ({})", contact_.address, std::exchange(cause_, {}));
    if (!std::exchange(is_listening_, false) && contact_.has_started)
        throw Error(Errc::peer_lost, fmt::format("{}: {} has ended, or is in another network", problem, holder),
                    culprits);
    if (is_late) {
        throw Error(Errc::timeout,
                    fmt::format("{}: {} did not start within {}, or the address is wrong, or a firewall is in the way",
                                problem, holder, duration_text(timeout_)),
                    culprits);
    }
    return std::exchange(pause_, std::min(2 * pause_, std::chrono::milliseconds(500)));
}

}  // namespace tutti::detail
