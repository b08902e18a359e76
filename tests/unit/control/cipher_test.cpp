#include "control/cipher.hpp"

#include <utility>

#include "control/key.hpp"
#include "unit/control/checks.hpp"

using namespace tutti;
using namespace tutti::detail;

namespace {

std::string output_of(Cipher& cipher) { return std::exchange(cipher.output(), {}); }

std::string record_of(Cipher& cipher, std::string_view text) {
    cipher.encrypt(text);
    return output_of(cipher);
}

/// Two ends that have exchanged their public keys.
struct CipherPair {
    CipherPair(std::string_view far_key = "key", Cipher::Role near_role = Cipher::Role::rank,
               Cipher::Role far_role = Cipher::Role::coordinator)
        : near("key", near_role), far(far_key, far_role) {
        far.decrypt(record_of(near, ""));
        near.decrypt(output_of(far));
    }

    Cipher near;
    Cipher far;
};

}  // namespace

TEST_CASE("text of any length comes through a cipher, however the bytes are cut up") {
    for (const std::size_t length : {std::size_t{1}, Cipher::largest_record, 2 * Cipher::largest_record + 1}) {
        const std::string text(length, 'x');
        Cipher near("key", Cipher::Role::rank);
        Cipher far("key", Cipher::Role::coordinator);
        near.encrypt(text);
        std::string found;
        for (int turn = 0; turn < 2; ++turn) {
            for (const char byte : output_of(near)) found += far.decrypt({&byte, 1});
            for (const char byte : output_of(far)) near.decrypt({&byte, 1});
        }
        CHECK(found == text);
        CHECK(near.decrypt(record_of(far, text)) == text);
    }
}

TEST_CASE("one text looks different in each record, direction and connection") {
    CipherPair pair;
    CipherPair other;
    const std::string first = record_of(pair.near, "the same text");
    CHECK_FALSE(has(first, "the same text"));
    for (Cipher* sender : {&pair.near, &pair.far, &other.near}) CHECK(record_of(*sender, "the same text") != first);
}

TEST_CASE("a record is accepted only once, in its place, and as it was sent") {
    CipherPair pair("key", Cipher::Role::launcher, Cipher::Role::launcher);
    const std::string first = record_of(pair.near, "first");
    std::string bytes = record_of(pair.near, "second");
    REQUIRE(pair.far.decrypt(first) == "first");
    SUBCASE("repeated") { bytes = first; }
    SUBCASE("after a gap") { bytes = record_of(pair.near, "third"); }
    SUBCASE("altered") { bytes[4] ^= 1; }
    SUBCASE("shortened") { --bytes[0]; }
    SUBCASE("sent back") {
        record_of(pair.far, "first");
        bytes = record_of(pair.far, "second");
    }
    SUBCASE("from another connection") {
        CipherPair other("key", Cipher::Role::launcher, Cipher::Role::launcher);
        record_of(other.near, "first");
        bytes = record_of(other.near, "second");
    }
    CHECK(error_of([&] { pair.far.decrypt(bytes); }).code() == Errc::system);
}

TEST_CASE("an end with another key, or in the wrong role, is not understood") {
    const auto check_garbled = [](CipherPair pair) {
        CHECK_THROWS_AS(pair.far.decrypt(record_of(pair.near, "text")), Error);
    };
    check_garbled({"other"});
    check_garbled({"key", Cipher::Role::rank, Cipher::Role::rank});
    check_garbled({"key", Cipher::Role::rank, Cipher::Role::launcher});
    Cipher alone("key", Cipher::Role::launcher);
    CHECK_THROWS_AS(alone.decrypt(record_of(alone, "text")), Error);
}

TEST_CASE("each job, rail, sender and receiver has its own proof for frames") {
    const auto proof = frame_proof("key", 0, 1, 12);
    CHECK(proof == frame_proof("key", 0, 1, 12));
    for (const auto& other : {frame_proof("other", 0, 1, 12), frame_proof("key", 1, 1, 12),
                              frame_proof("key", 0, 12, 1), frame_proof("key", 0, 11, 2)}) {
        CHECK(other != proof);
    }
}
