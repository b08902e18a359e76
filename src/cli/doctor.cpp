// `tutti doctor`

#include "base/text.hpp"
#include "bootstrap/placement.hpp"
#include "cli/commands.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/parse.hpp"
#include "launcher/launch.hpp"
#include "launcher/spawn.hpp"

namespace tutti::detail {

namespace {

constexpr const char* own_job_flag = "--own-job";

int examine(bool is_placed_by_user) {
    Runtime runtime({.gpu = false});  // the measurements are of host memory
    doctor::Examination job{.ranks = doctor::gather_facts(runtime), .is_placed_by_user = is_placed_by_user};
    job.links = doctor::measure_links(runtime.world(), job.ranks);
    const bool reports = runtime.world().rank() == 0;
    runtime.leave();
    if (!reports) return 0;
    const std::vector<doctor::Finding> findings = doctor::diagnose(job);
    fmt::print("{}", doctor::report(job, findings));
    return !findings.empty() && findings.front().weight == doctor::Finding::Weight::problem ? 1 : 0;
}

}  // namespace

int doctor_command(Words words) {
    CLI::App app("Examine the hosts of a job and the links between its ranks, and say what to mend.", "tutti doctor");
    app.footer(
        "Alone, it starts two ranks on this host. The exit status is 1 if it finds a problem; advice does not "
        "count.\n\n"
        "Examples:\n"
        "  tutti doctor\n"
        "  tutti run --hosts a:4,b:4 tutti doctor");
    bool is_own_job = false;
    app.add_flag(own_job_flag, is_own_job)->group("");
    parse(app, words);
    if (!read_placement().is_alone()) return examine(!is_own_job);
    return launch({.size = 2, .command = {own_program(), "doctor", own_job_flag}});
}

}  // namespace tutti::detail
