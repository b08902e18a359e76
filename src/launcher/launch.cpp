#include "launcher/launch.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "base/user_text.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"
#include "control/key.hpp"
#include "launcher/agent.hpp"
#include "launcher/leader.hpp"
#include "launcher/machine.hpp"
#include "launcher/ssh.hpp"
#include "launcher/user_signals.hpp"

namespace tutti::detail {

namespace {

/// An agent that ssh started knows that its leader is there, so only a firewall or a wrong network makes it wait.
constexpr std::chrono::seconds connect_timeout{15};

bool is_tutti_variable(const std::string& assignment) { return assignment.starts_with("TUTTI_"); }

/// By the shell's name for it if that is right, since a symlink such as /home may lead elsewhere on another host.
std::string working_directory() {
    std::string named = variable_value("PWD");
    std::error_code ignored;
    if (named.starts_with('/') && std::filesystem::equivalent(named, ".", ignored)) return named;
    return std::filesystem::current_path();
}

HostAssignment assignment_for(const Job& job, std::vector<int> ranks) {
    return {job.size,
            std::move(ranks),
            job.command,
            job.variables,
            job.virtual_hosts,
            job.bind,
            own_output_options(job.tag_output)};
}

std::vector<std::string> names_by_rank(const std::vector<Host>& hosts, int size) {
    std::vector<std::string> names(size);
    for (const Host& host : hosts) {
        for (const int rank : host.ranks) names[rank] = host.name;
    }
    return names;
}

/// A plan with no ranks in it yet.
LaunchPlan empty_plan(const Job& job, const std::vector<Host>& hosts) {
    return {.own = assignment_for(job, {}),
            .hosts = names_by_rank(hosts, job.size),
            .key = given_key(),
            .grace = job.grace,
            .tolerance = job.tolerance};
}

AgentConfig config_for(const Host& host, const Job& job, const LaunchPlan& plan) {
    return {.hello = {host.ranks.front(), fingerprint(fmt::to_string(fmt::join(plan.hosts, " ")))},
            .host_name = host.name,
            .assignment = assignment_for(job, host.ranks),
            .key = plan.key,
            .grace = job.grace};
}

int launch_over_ssh(const Job& job, const std::vector<Host>& hosts) {
    LaunchPlan plan = empty_plan(job, hosts);
    plan.ssh = job.ssh;
    for (const Host& host : hosts) {
        if (is_this_machine(host.name)) {
            std::ranges::copy(host.ranks, std::back_inserter(plan.own.ranks));
            continue;
        }
        if (plan.key.empty()) {
            plan.key = random_key();
            set_variable(fmt::format("{}={}", key_variable, plan.key));
        }
        AgentConfig& config = plan.agents.emplace_back(config_for(host, job, plan));
        config.directory = working_directory();
        std::ranges::copy_if(own_environment(), std::back_inserter(config.assignment.variables), is_tutti_variable);
    }
    std::ranges::sort(plan.own.ranks);
    return run_leader(plan);
}

int launch_at_rendezvous(const Job& job, const std::vector<Host>& hosts, const Settings& settings) {
    LaunchPlan plan = empty_plan(job, hosts);
    if (plan.key.empty()) {
        // Programs log their environments, so the ranks get a key that opens no job at another port.
        plan.key = fingerprint(fmt::format("{} {} {}", key_from_file(), job.rendezvous->port, batch_job()));
        set_variable(fmt::format("{}={}", key_variable, plan.key));
    }
    if (std::ranges::count(hosts.begin() + 1, hosts.end(), job.rendezvous->host, &Host::name) > 0) {
        throw Error(Errc::invalid_argument,
                    fmt::format("--rendezvous must lead to the first host, {}", hosts.front().name));
    }
    if (const std::size_t own = find_this_machine(hosts); own != 0) {
        AgentConfig config = config_for(hosts[own], job, plan);
        config.leader = job.rendezvous->text();
        try {
            return run_agent(config, settings.startup_timeout);
        } catch (const Error& error) {
            throw Error(Errc::system,
                        fmt::format("cannot meet the first host, {}: {}", hosts.front().name, error.what()));
        }
    }
    plan.own.ranks = hosts.front().ranks;
    plan.rendezvous = job.rendezvous;
    for (const Host& host : std::span(hosts).subspan(1)) plan.agents.push_back(config_for(host, job, plan));
    return run_leader(plan);
}

}  // namespace

int launch(const Job& job) {
    ignore_user_signals();
    for (const std::string& variable : job.variables) {
        if (is_tutti_variable(variable)) set_variable(variable);
    }
    const Settings settings = read_settings({});
    const std::vector<Host> hosts = place(job);
    return job.rendezvous ? launch_at_rendezvous(job, hosts, settings) : launch_over_ssh(job, hosts);
}

int launch_agent() {
    ignore_user_signals();
    AgentConfig config = receive_config();
    try {
        checked(::chdir(config.directory.c_str()), "enter the working directory " + quote(config.directory));
        set_variable("PWD=" + config.directory);
        std::ranges::for_each(config.assignment.variables, set_variable);
        config.leader = with_ssh_client_first(config.leader);
        return run_agent(config,
                         std::min<std::chrono::milliseconds>(connect_timeout, read_settings({}).startup_timeout));
    } catch (const Error& error) {
        throw Error(error.code(), error.what() + host_suffix(config.host_name));
    }
}

std::vector<std::string> hosts_by_rank(const Job& job) { return names_by_rank(place(job), job.size); }

}  // namespace tutti::detail
