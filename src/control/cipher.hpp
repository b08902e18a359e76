// Encrypts and authenticates both directions of one connection.
//
// Each end first sends a new X25519 public key: the end that has something to say at once, the other in answer. The key
// of a direction is a hash of the job's key, the exchanged secret, both public keys and the sender's role. So no two
// connections or directions share a key, and whoever learns the job's key later cannot read recorded traffic.
//
// Records follow: a length in two bytes (lowest first), and so many bytes under ChaCha20-Poly1305, with their tag. The
// nonce counts the records, so one that is repeated, left out or moved fails like one that is altered.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tutti::detail {

/// It does no input or output itself.
class Cipher {
public:
    /// A rank talks to a coordinator, and a launcher to a launcher.
    enum class Role : char { rank = 'r', coordinator = 'c', launcher = 'l' };

    static constexpr std::size_t largest_record = 65535;

    Cipher(std::string_view key, Role role);
    Cipher(Cipher&&) = default;  // a copy would use each nonce again

    /// Adds `text` to the `output`, at once or when the other end's public key has come.
    void encrypt(std::string_view text);

    /// Takes the next bytes from the other end, however they are cut up, and returns the text of the records that they
    /// complete. It may add to the `output`. Throws `Errc::system` unless the other end sent just these bytes; the
    /// connection is of no use after that.
    std::string decrypt(std::string_view bytes);

    /// What is due to the other end. The caller removes what it has sent.
    std::string& output() noexcept { return output_; }
    const std::string& output() const noexcept { return output_; }

    /// Whether the other end's public key has come.
    bool is_ready() const noexcept { return is_ready_; }

private:
    using Key = std::array<unsigned char, 32>;

    struct Direction {
        Key key{};
        std::uint64_t records = 0;
    };

    void send_public_key();
    void derive_keys(std::string_view other_public_key);

    Role role_;
    Key job_key_{};
    Key public_key_{};
    Key private_key_{};
    Direction outgoing_;
    Direction incoming_;
    std::string withheld_;
    std::string input_;
    std::string output_;
    bool has_sent_public_key_ = false;
    bool is_ready_ = false;
};

}  // namespace tutti::detail
