#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "control/messages.hpp"
#include "plan.hpp"

namespace tutti::detail::simulation::joins {

struct Violation : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Compares how each constructor ends with what docs/joining.md promises. Its calls throw `Violation`.
class Outcomes {
public:
    explicit Outcomes(const Plan& plan) : plan_(plan), roles_(plan.roles()) {}

    const std::vector<Role>& roles() const { return roles_; }

    /// Each offer is the index of its sender's role.
    void note_start(int index, const Offers& offers);

    /// `has_entry` says that the store holds this role's own invitation.
    void note_error(int index, const Error& error, bool has_entry) const;

    /// `entry` is what `role` has published.
    static void check_entry(const std::string& entry, const Role& role);

    std::uint64_t state() const;

private:
    bool is_due(const Role& role, const Error& error, bool has_entry) const;

    const Plan& plan_;
    std::vector<Role> roles_;
    std::map<int, std::vector<int>> members_;  ///< Of the jobs that have started, as indices of roles.
};

}  // namespace tutti::detail::simulation::joins
