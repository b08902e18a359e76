#pragma once

#include <string>

#include "control/connection.hpp"

namespace tutti::detail {

/// What tells the other ranks of the coordinator that rank 0 has started. Its text is the secret, "/" and the address.
struct Invitation {
    static Invitation parse(const std::string& text) {
        const std::size_t slash = text.find('/');
        return {text.substr(0, slash), text.substr(slash + 1)};
    }

    std::string text() const { return secret + '/' + address; }

    /// A key that the user gave is added to the secret, but is not passed on.
    ContactInfo contact(const std::string& given_key) const { return {address, secret + given_key, true}; }

    std::string secret;
    std::string address;
};

}  // namespace tutti::detail
