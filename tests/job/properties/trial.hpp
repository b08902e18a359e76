#pragma once

#include <tutti/process_set.hpp>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "job/properties/cases.hpp"
#include "job/properties/contents.hpp"

namespace tutti::test {

/// One member's part in a case. Making it starts the operation.
class Trial {
public:
    Trial(const ProcessSet& set, Case call);

    const Case& call() const { return call_; }

    /// Waits, and says what is wrong: with the output, the input or the bytes around them. Empty if nothing is.
    std::string finish();

private:
    /// Memory, and what it must hold in the end.
    struct Region {
        std::string role;
        GuardedMemory memory;
        Contents contents;
    };

    void lay_out(const Item& item);
    std::byte* add_region(std::string_view role, const Item& item, Contents contents);
    void lay_out_parts(const Item& item, bool in_place);
    std::vector<Buffer> parts_of(const Item& item, Buffer whole, Region* moved);
    void start(const ProcessSet& set);
    Future<> start_plain(const ProcessSet& set) const;
    Future<> start_combined(const ProcessSet& set) const;
    Future<> start_in_parts(const ProcessSet& set) const;
    Future<Ragged<std::byte>> start_ragged(const ProcessSet& set) const;
    Future<> start_ragged_into(const ProcessSet& set) const;
    Future<> start_grouped(const ProcessSet& set) const;
    std::vector<std::size_t> received_rows() const;
    std::string check_ragged(const Ragged<std::byte>& result) const;

    Case call_;
    int rank_;
    std::deque<Region> regions_;
    std::vector<Buffer> inputs_;
    std::vector<Buffer> outputs_;
    std::vector<Buffer> input_parts_;
    std::vector<Buffer> output_parts_;
    Contents ragged_values_;
    std::optional<Future<>> future_;
    std::optional<Future<Ragged<std::byte>>> ragged_future_;
};

}  // namespace tutti::test
