// libFuzzer's entry. FUZZ_TARGET names the target, whose seeds go into the folder FUZZ_CORPUS. Without them it lists
// the targets.
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "fuzz/target.hpp"

using namespace tutti::fuzz;

namespace {
const Target* chosen_target = nullptr;
}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
    const char* const name = std::getenv("FUZZ_TARGET");
    if (name == nullptr) {
        for (const Target* target : targets) std::cout << target->name << '\n';
        std::exit(0);
    }
    for (const Target* target : targets) {
        if (target->name == name) chosen_target = target;
    }
    if (chosen_target == nullptr) {
        std::cerr << "there is no fuzz target " << name << '\n';
        std::exit(2);
    }
    if (const char* const corpus = std::getenv("FUZZ_CORPUS")) {
        int number = 0;
        for (const std::string& seed : chosen_target->seeds()) {
            write_file(std::filesystem::path(corpus) / ("seed-" + std::to_string(number++)), seed);
        }
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    chosen_target->accepts({reinterpret_cast<const char*>(data), size});
    return 0;
}
// NOLINTEND(readability-identifier-naming)
