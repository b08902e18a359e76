// One job of two forked processes, one of which runs out of memory.
#pragma once

#include <tutti/runtime.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

#include "failing_new.hpp"

namespace memory {

/// It throws `WrongResult` if an operation that has succeeded gives one.
using Program = void (*)(tutti::Runtime& runtime);

struct WrongResult {};

struct Trial {
    enum class Stage : std::uint8_t { joining, running, leaving };

    Program program = nullptr;
    Stage stage = Stage::running;  ///< In which the first allocation fails.
    int victim = 1;
    bool has_two_hosts = false;
    bool traces = false;
    Shortage shortage{};
    std::size_t room = 0;  ///< Unless it is zero, the victim's memory may grow by only this many bytes.
};

struct Outcome {
    bool has_met_shortage = false;
    bool has_failed = false;  ///< The victim has seen an error.
    std::size_t logged_bytes = 0;
    std::string problem{};  ///< Empty if each rank has ended as it should.
};

Outcome run(const Trial& trial);

}  // namespace memory
