// The rules by which a rank gets a proved connection to its coordinator, with no socket and no clock.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "control/connection.hpp"
#include "control/key.hpp"

namespace tutti::detail {

/// A rank's end of the handshake on one connection.
class RankHandshake {
public:
    explicit RankHandshake(const ContactInfo& contact);

    /// Takes the other end's next message, and returns the answer, if it needs one. Throws `Errc::invalid_argument`
    /// unless that end is this job's coordinator, and accepts the key.
    std::optional<Proof> take(const Message& message);

    bool has_answered() const noexcept { return !handshake_.rank_challenge.empty(); }
    bool is_proven() const noexcept { return is_proven_; }

private:
    Handshake handshake_;
    std::string job_;
    bool accepts_unnamed_job_;
    bool is_proven_ = false;
};

/// The coordinator's end: its answer to a rank's first message, or nothing if that does not prove the key. `sent` is
/// the challenge that the rank got.
std::optional<Proof> answer_proof(const std::string& key, const Challenge& sent, const Message& message);

/// Decides whether a rank tries again. In each round the rank tries all the addresses of `contact`, which must outlive
/// this.
class ConnectAttempts {
public:
    /// How far an attempt came.
    enum class Stage : std::uint8_t { dialled, connected, answered };

    ConnectAttempts(const ContactInfo& contact, std::chrono::milliseconds timeout) noexcept
        : contact_(contact), timeout_(timeout) {}

    void note_silence();
    void note_failure(const Address& address, const Error& error, Stage stage);

    /// Returns the pause before the next round, or throws `Error`. `is_late` says that the time-out has passed.
    std::chrono::milliseconds end_round(bool is_late);

private:
    const ContactInfo& contact_;
    std::chrono::milliseconds timeout_;
    std::chrono::milliseconds pause_{5};

    // Of this round.
    std::string cause_;
    bool is_listening_ = false;
    std::optional<Error> refusal_;
};

}  // namespace tutti::detail
