// The job's key, and how the two ends of a connection show that they know it without sending it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace tutti::detail {

inline constexpr const char* key_variable = "TUTTI_KEY";

/// 128 random bits as 32 hexadecimal digits: a key, a challenge, or a name that no other job has.
std::string random_key();

/// The value of `key_variable`, or nothing.
std::string given_key();

/// 32 hexadecimal digits that depend on all of `text`.
std::string fingerprint(std::string_view text);

/// What frames between hosts show on one rail, from one rank to another. It reveals neither the key nor other proofs.
std::array<std::uint64_t, 2> frame_proof(std::string_view frame_key, std::size_t rail, int from, int to);

/// The key that encrypts frames from one rank to another. `frame_key` is new each time the ranks join, and `round` is
/// the round of start-up in which the transport gets its addresses, so no two transports of any jobs share a key.
std::array<unsigned char, 32> encryption_key(std::string_view job_key, std::string_view frame_key, std::size_t round,
                                             int from, int to);

/// What one connection's proofs are made of. Each end chooses a challenge, so a recorded proof is of no use later.
struct Handshake {
    enum class Prover : char { rank = 'r', coordinator = 'c' };

    std::string proof(Prover prover) const;
    bool is_proof(Prover prover, std::string_view shown) const;

    std::string key{};
    std::string coordinator_challenge{};
    std::string rank_challenge{};
    std::string job{};  ///< From the `Challenge`.
};

/// The user's own secret, in the home folder, for jobs that get none from their launcher or from TUTTI_KEY.
inline constexpr const char* key_file_name = ".tutti-key";

/// The text of the key file, without white space around it. Makes the file if there is none; processes that do so at
/// once, on any hosts, all get the same text. Throws `Error` if there is no file that only this user can use.
std::string key_from_file();

}  // namespace tutti::detail
