#pragma once

#include <tutti/train/named.hpp>

#include <array>
#include <string>

#include "support/job.hpp"

namespace tutti::test {

struct NamedJob : Job {
    using Job::Job;

    /// Checks that an allreduce of this name works.
    void check_sum(std::string_view name) const {
        std::array data{rank + 1};
        named.allreduce(name, data).get();
        CHECK(data[0] == triangle());
    }

    std::string last_text() const { return "rank " + std::to_string(size - 1); }

    train::NamedCollectives named{world};
};

inline std::string numbered(std::size_t number) { return "name " + std::to_string(number); }

}  // namespace tutti::test
