// When a job encrypts, and with which keys. The addresses here are only text: no socket is opened.
#include "bootstrap/joining/encryption.hpp"

#include <doctest/doctest.h>

#include <set>

#include "bootstrap/joining/peer_info.hpp"
#include "control/key.hpp"
#include "variables.hpp"

namespace tutti::detail {
namespace {

Endpoint address_named(const std::string& text) { return Endpoint::from_number(text).value(); }

std::string public_address_with(const std::vector<InterfaceSelection>& selections, const Variables& variables = {}) {
    use_only(variables);
    const std::vector<Interface> interfaces{
        {"lo", {address_named("127.0.0.1"), address_named("::1")}},
        {"inside", {address_named("10.0.0.5")}, {"mlx5_0:1"}},
        {"outside", {address_named("192.0.2.5")}, {"mlx5_1:1"}},
        {"dual", {address_named("10.0.1.5"), address_named("2001:db8::5")}},
        {"six", {address_named("2001:db8::6")}},
        {"aliased", {address_named("10.0.2.5"), address_named("192.0.2.6")}},
    };
    return find_public_address(selections, interfaces);
}

TEST_CASE("private addresses end exactly where their blocks do") {
    for (const std::string text :
         {"10.0.0.0", "10.255.255.255", "172.16.0.0", "172.31.255.255", "192.168.0.0", "192.168.255.255", "127.0.0.1",
          "127.255.255.255", "169.254.0.0", "169.254.255.255", "::1", "fc00::", "fdff:ffff::1", "fe80::1", "febf::1",
          "::ffff:10.1.2.3", "::ffff:127.0.0.1"})
        CHECK_MESSAGE(address_named(text).is_private(), text);
    for (const std::string text :
         {"9.255.255.255", "11.0.0.0",         "172.15.255.255", "172.32.0.0",        "192.167.255.255",
          "192.169.0.0",   "126.255.255.255",  "128.0.0.0",      "169.253.255.255",   "169.255.0.0",
          "100.64.0.1",    "100.127.255.255",  "0.0.0.0",        "192.0.2.1",         "::",
          "::2",           "fbff::1",          "fe00::1",        "fec0::1",           "2001:db8::1",
          "a00::1",        "::ffff:192.0.2.1", "::10.1.2.3",     "64:ff9b::10.1.2.3", "2002:a01:203::1"})
        CHECK_FALSE_MESSAGE(address_named(text).is_private(), text);
}

TEST_CASE("only the addresses that may carry frames count") {
    CHECK(public_address_with({{"lo"}, {"inside"}}) == "");
    CHECK(public_address_with({{"inside"}, {"outside"}}) == "192.0.2.5");
    CHECK(public_address_with({{"aliased"}}) == "192.0.2.6");
    CHECK(public_address_with({{"mlx5_0:1,mlx5_2:1,inside"}}) == "");
    CHECK(public_address_with({{"mlx5_1:1,inside"}}) == "192.0.2.5");

    CHECK(public_address_with({{"dual"}}) == "");
    CHECK(public_address_with({{.devices = "dual", .prefers_ipv6 = true}}) == "2001:db8::5");
    CHECK(public_address_with({{"six"}}) == "2001:db8::6");
    CHECK(public_address_with({{.devices = "outside", .prefers_ipv6 = true}}) == "192.0.2.5");
}

TEST_CASE("UCX's own variables decide which addresses count") {
    CHECK(public_address_with({{"inside"}}, {{"UCX_NET_DEVICES", "outside"}}) == "192.0.2.5");
    CHECK(public_address_with({{"outside"}}, {{"UCX_NET_DEVICES", "inside"}}) == "");
    CHECK(public_address_with({{"inside"}}, {{"UCX_NET_DEVICES", "all"}}) == "192.0.2.5");
    CHECK(public_address_with({{"inside"}}, {{"UCX_NET_DEVICES", "^outside,mlx5_1:1"}}) == "2001:db8::6");
    CHECK(public_address_with({{"dual"}}, {{"UCX_TCP_AF_PRIO", "inet6,inet"}}) == "2001:db8::5");
}

TEST_CASE("by default one public address makes the job encrypt, and the setting overrules that") {
    const std::vector<std::string> none(3);
    const std::vector<std::string> one{"", "", "192.0.2.5"};
    CHECK(why_encrypted({.public_addresses = none}) == "");
    CHECK(why_encrypted({.public_addresses = one}) == "the address 192.0.2.5 of rank 2 is not a private one");
    CHECK(why_encrypted({.setting = false, .public_addresses = one}) == "");
    CHECK(why_encrypted({.setting = true, .public_addresses = none}) == "the setting `encrypt` is on");
}

TEST_CASE("a job without a secret is refused if it has to encrypt") {
    const std::vector<std::string> one{"192.0.2.5", ""};
    const std::string_view refusal = "data between hosts must be encrypted";
    check_refused([&] { why_encrypted({.public_addresses = one, .has_key = false}); }, refusal);
    check_refused([&] { why_encrypted({.setting = true, .has_key = false, .is_one_network = true}); }, refusal);
    CHECK(why_encrypted({.public_addresses = one, .has_key = false, .is_one_network = true}) == "");
    CHECK(why_encrypted({.setting = false, .public_addresses = one, .has_key = false}) == "");
}

TEST_CASE("a replacement with a public address is refused by a job that began without encryption by default") {
    const std::vector<std::string> none(2);
    const std::vector<std::string> one{"192.0.2.5", ""};
    check_refused([&] { require_fit_replacement({.public_addresses = none}, "192.0.2.6"); },
                  "this replacement's address 192.0.2.6 is not a private one");
    CHECK_NOTHROW(require_fit_replacement({.public_addresses = none}, ""));
    CHECK_NOTHROW(require_fit_replacement({.public_addresses = one}, "192.0.2.6"));
    CHECK_NOTHROW(require_fit_replacement({.setting = false, .public_addresses = none}, "192.0.2.6"));
}

TEST_CASE("each secret, joining, rail and direction has a key of its own") {
    std::set<FrameKey> keys;
    const auto fresh = [] { return PeerInfo::of_this_rank({}, {}, {}, {}).frame_key; };
    for (const std::string& frame_key : {fresh(), fresh()}) {
        for (const char* secret : {"one", "other"}) {
            for (const std::size_t round : {4, 5}) {
                for (const auto& [from, to] : {std::pair(1, 11), std::pair(11, 1), std::pair(1, 2), std::pair(2, 11)})
                    keys.insert(encryption_key(secret, frame_key, round, from, to));
            }
        }
    }
    CHECK(keys.size() == 32);
}

}  // namespace
}  // namespace tutti::detail
