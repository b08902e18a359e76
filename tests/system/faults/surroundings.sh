#!/usr/bin/env bash
# Machines that give a job little, and programs that keep their signals.
# shellcheck source-path=SCRIPTDIR disable=SC2016
source "$(dirname "$0")/jobs.sh"

test_a_job_needs_no_room_in_dev_shm() {
    local small=(unshare --mount sh -ec 'mount -t tmpfs -o size=1m tmpfs /dev/shm; "$@"; ls -A /dev/shm' sh)
    "${small[@]}" true || skip "it may not make a mount namespace"
    for hosts in 4 2,2; do
        place $hosts
        start job "${small[@]}" "$tutti" run -n 4 --virtual-hosts $hosts "$rank_program" work
        succeeds_quietly
    done
}

test_a_job_needs_no_process_vm_readv() {
    "$rank_program" work-without-reading EPERM all || (($? != 77)) || skip "it may not use seccomp"
    for cause in EPERM ENOSYS; do
        for denied in 1 all; do
            launch 3 "$rank_program" work-without-reading $cause $denied
            succeeds_quietly
        done
    done
}

# Usage: launch_without_subreaper ARGUMENT...
launch_without_subreaper() {
    "$rank_program" run-without-subreaper true || (($? != 77)) || skip "it may not use seccomp"
    place 2
    start job "$rank_program" run-without-subreaper "$tutti" run -n 2 "$@"
}

test_a_launcher_that_cannot_be_a_subreaper_runs_its_job() {
    launch_without_subreaper "$rank_program" work
    succeeds_quietly
}

test_a_launcher_that_cannot_be_a_subreaper_leaves_no_daemon() {
    local ending rank
    for ending in TERM:143 KILL:137; do
        rm -f daemon.*
        launch_without_subreaper --grace 10000 sh -c '(setsid sleep 600 & echo $! >new.$TUTTI_RANK)
            mv new.$TUTTI_RANK daemon.$TUTTI_RANK; exec sleep 600'
        eventually test -e daemon.0 -a -e daemon.1
        kill "-${ending%:*}" "${processes[job]}"
        ends job "${ending#*:}"
        for rank in 0 1; do eventually is_over "$(<daemon.$rank)"; done
    done
}

test_a_rank_works_with_its_standard_streams_closed() {
    local closed
    for closed in '0 <&-' '1 >&-' '2 2>&-' '0 1 2 <&- >&- 2>&-'; do
        sh -c "\"\$0\" work-without-streams $closed" "$rank_program" >job.log 2>&1
    done
    launch 2,1 sh -c 'exec "$0" work-without-streams 0 1 2 <&- >&- 2>&-' "$rank_program"
    ends job 0
    by_hand 2,1 "$rank_program" work-without-streams 0 1 2
    all_end 0 0 1 2
}

test_the_log_does_not_go_into_a_connection_that_has_the_number_of_stderr() {
    by_hand 1,1,1 "$rank_program" close-streams-late
    all_end 0 0 1 2
}

test_six_ranks_work_on_one_processor() {
    local first
    first=$(sed -n 's/^Cpus_allowed_list:.\([0-9]*\).*/\1/p' /proc/self/status)
    for hosts in 6 3,3; do
        launch $hosts taskset -c "$first" "$rank_program" work
        succeeds_quietly
    done
}

# Makes `group`, a control group below this script's own, with half a core.
make_group() {
    local top own
    if top=$(findmnt --noheadings --first-only --output TARGET --types cgroup --options cpu); then
        own=$(sed -En 's/^[0-9]+:([^:]*,)?cpu(,[^:]*)?://p' /proc/self/cgroup)
    else
        top=$(findmnt --noheadings --first-only --output TARGET --types cgroup2) || return
        own=$(sed -n 's/^0:://p' /proc/self/cgroup)
    fi
    group=$top$own/tutti-test-$BASHPID
    mkdir "$group" || return
    trap 'end_test; eventually rmdir "$group"' EXIT
    if [[ -e $group/cpu.max ]]; then echo 10000 20000 >"$group/cpu.max"; else
        echo 20000 >"$group/cpu.cfs_period_us" && echo 10000 >"$group/cpu.cfs_quota_us"
    fi
}

# Without a quota a wait this long spins and yields for 2,000 us.
test_ranks_under_a_small_cpu_quota_do_not_spin_it_away() {
    make_group || skip "it may not make a control group with a CPU quota"
    launch 2 sh -ec 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$group" "$rank_program" time-waits
    ends job 0
    (($(sed -n 's/^rank 1 spends \([0-9]*\) us.*/\1/p' job.log) < 1000))
}

# Usage: put FILE LINE...
put() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
}

quota_is() { "$rank_program" print-quota "$PWD" | tee job.log | grep -x "rank 0 has $1" >/dev/null; }

test_the_least_quota_of_version_2_counts() {
    quota_is 'no quota'
    put proc/self/mountinfo '20 1 0:5 / /proc rw - proc proc rw' '30 1 0:26 / /groups rw shared:9 - cgroup2 cgroup2 rw'
    put proc/self/cgroup '0::/pods/one:two/main'
    put groups/pods/one:two/main/cpu.max 'max 100000'
    put groups/pods/other/cpu.max '1000 100000'
    quota_is 'no quota'
    put groups/pods/cpu.max '150000 100000'
    put groups/pods/one:two/cpu.max '400000 100000'
    quota_is '1.500000 cores'
    put groups/pods/one:two/main/cpu.max '5000 0'
    quota_is '1.500000 cores'
    put proc/self/cgroup '0::/'
    put groups/cpu.max '25000 50000'
    quota_is '0.500000 cores'
}

test_a_quota_of_version_1_is_found_where_a_container_sees_only_its_own_group() {
    put proc/self/mountinfo '30 1 0:26 /box /sets rw - cgroup cgroup rw,cpuset' \
        '31 1 0:27 /box /groups rw - cgroup cgroup rw,cpu,cpuacct'
    put proc/self/cgroup '3:cpuset:/box/other' '2:cpu,cpuacct:/box/main' '0::/'
    for folder in sets groups groups/main groups/other; do
        put $folder/cpu.cfs_period_us 100000
        put $folder/cpu.cfs_quota_us 1000
    done
    put groups/main/cpu.cfs_quota_us -1
    put groups/cpu.cfs_quota_us 250000
    quota_is '2.500000 cores'
    put groups/main/cpu.cfs_quota_us 200000
    quota_is '2.000000 cores'
    put proc/self/cgroup '2:cpu,cpuacct:/elsewhere'
    quota_is '2.500000 cores'
}

test_under_any_limit_on_descriptors_a_job_works_or_names_the_limit() {
    local worked=0 refused=0
    for limit in 12 16 18 20 24 28 30 32 34 40 48; do
        launch 2,1 prlimit --nofile=$limit "$rank_program" work
        eventually has_ended job
        if wait "${processes[job]}"; then ((++worked)); else
            has_said job "needs up to [0-9]+ open files, but the limit is $limit;"
            (($(grep -c '^rank . is out' job.log) == 3 && ++refused))
        fi
    done
    ((worked > 0 && refused > 0))
}

# The coordinator is stopped, so rank 1 writes to a connection whose other end it does not know to be dead.
test_a_dead_peer_raises_no_sigpipe() {
    by_hand 1,1,1 "$rank_program" write-to-dead
    for rank in 0 1 2; do will_say $rank 'is ready'; done
    kill -STOP "${processes[0]}"
    kill -KILL "${processes[2]}"
    ends 2 137
    touch killed
    will_say 1 'has sent'
    kill -CONT "${processes[0]}"
    touch go
    all_end 3 0 1
}

test_a_hang_up_ends_a_rank_that_has_loaded_ucx() {
    by_hand 1,1 "$rank_program" keep-dispositions default
    for rank in 0 1; do will_say $rank 'is ready'; done
    kill -HUP "${processes[1]}"
    ends 1 129
    touch go
    ends 0 3
}

test_a_hang_up_reaches_the_handler_of_a_rank_that_has_loaded_ucx() {
    by_hand 1,1 "$rank_program" keep-dispositions handle
    for rank in 0 1; do will_say $rank 'is ready'; done
    kill -HUP "${processes[@]}"
    touch go
    all_end 0 0 1
    for rank in 0 1; do says $rank 'has handled a hang-up'; done
}

test_joining_again_and_again_leaks_no_descriptor_and_no_thread() {
    for begin in launch by_hand; do
        $begin 2,1 "$rank_program" rejoin
        if [[ $begin == launch ]]; then ends job 0; else all_end 0 0 1 2; fi
    done
}

run_tests
