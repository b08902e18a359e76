#!/usr/bin/env bash
# Jobs under Open MPI's real mpirun, and under the imitated variables of other launchers.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

mpirun=(mpirun.openmpi --allow-run-as-root --oversubscribe)
require_mpirun() { command -v "${mpirun[0]}" >/dev/null || skip "Open MPI's mpirun is not installed"; }
require_pmix() { "${HAS_PMIX:-true}" || skip "tutti was built without PMIx"; }

test_mpirun_starts_ranks_that_share_one_core() {
    require_mpirun
    start job taskset -c "$(awk '{ print $39 }' /proc/self/stat)" "${mpirun[@]}" --mca oob_tcp_if_include lo -n 3 \
        --bind-to none "$rank_program" rejoin
    ends job 0 'rank 0 of 3: self shm shm' 'rank 2 of 3: shm shm self'
}

test_mpirun_starts_ranks_on_two_hosts_through_pmix() {
    require_mpirun
    require_pmix
    use_hosts 2
    start_on 0 job "${mpirun[@]}" --mca plm_rsh_agent "$host_shell" --host host0:1,host1:2 -n 3 \
        --bind-to core:overload-allowed "$rank_program"
    ends job 0 'rank 0 of 3: self ucx ucx' 'rank 2 of 3: ucx shm self'
}

# Rank 0 is still in the first program when the others start the second, and rank 1 likewise in the second.
# shellcheck disable=SC2016
three_programs=(sh -c 'for late in 0 1 none; do
    if [ "$PMIX_RANK" = $late ]; then "$0" exit-late; else "$0"; fi || exit
done' "$rank_program")

test_a_script_under_mpirun_may_run_one_program_after_another() {
    require_mpirun
    require_pmix
    use_hosts 2
    start_on 0 job "${mpirun[@]}" --mca plm_rsh_agent "$host_shell" --host host0:2,host1:1 -n 3 --bind-to none \
        "${three_programs[@]}"
    ends job 0
    (($(grep -c 'of 3' job.log) == 9))
}

test_a_launcher_that_tells_the_size_only_through_pmix_starts_a_job() {
    require_mpirun
    require_pmix
    # These are prterun's variables, in a Slurm allocation.
    start job "${mpirun[@]}" --mca oob_tcp_if_include lo -n 3 --bind-to none \
        env -u OMPI_COMM_WORLD_RANK -u OMPI_COMM_WORLD_SIZE PRTE_LAUNCHED=1 SLURM_PROCID=0 SLURM_STEP_ID=0 \
        SLURM_STEP_NUM_TASKS=1 "$rank_program"
    ends job 0 'rank 0 of 3: self shm shm' 'rank 2 of 3: shm shm self'
}

test_a_time_out_under_mpirun_names_the_rank_that_never_came() {
    require_mpirun
    TUTTI_STARTUP_TIMEOUT=300ms start job "${mpirun[@]}" --mca oob_tcp_if_include lo -n 1 "$rank_program" : -n 1 sleep 50
    ends job 1 'rank 1 did not join within 300 ms'
}

# Usage: run_pair RANK_VARIABLE ASSIGNMENT...
run_pair() {
    start 1 env "$1=1" "${@:2}" "$rank_program"
    start 0 env "$1=0" "${@:2}" "$rank_program"
    ends 0 0 'rank 0 of 2'
    ends 1 0 'rank 1 of 2'
}

test_imitated_launchers_start_jobs_with_no_settings() {
    run_pair RANK WORLD_SIZE=2 MASTER_ADDR="$host" MASTER_PORT=20000
    run_pair HOROVOD_RANK HOROVOD_SIZE=2 HOROVOD_GLOO_RENDEZVOUS_ADDR="$host" HOROVOD_GLOO_RENDEZVOUS_PORT=20000
    run_pair PADDLE_TRAINER_ID PADDLE_TRAINERS_NUM=2 PADDLE_TRAINER_ENDPOINTS="$host:20000,$host:20001"
    run_pair SLURM_PROCID SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1 SLURM_JOB_ID=$$ SLURM_STEP_ID=0
}

# Usage: start_torch NAME RANK PORT [ASSIGNMENT...] The rank stays until there is a file called "go".
start_torch() { start "$1" env RANK="$2" WORLD_SIZE=2 MASTER_ADDR="$host" MASTER_PORT="$3" "${@:4}" "$rank_program" linger; }

end_all() {
    touch go
    for name in "${!processes[@]}"; do ends "$name" 0 'of 2'; done
}

test_knowing_the_variables_of_torchrun_is_not_enough_to_join() {
    mkdir elsewhere
    start_torch 0 0 29500
    start_torch stranger 1 29500 HOME="$PWD/elsewhere"
    ends stranger 1 'the key is wrong'
    start_torch 1 1 29500
    end_all
}

test_jobs_at_adjacent_ports_run_side_by_side_and_leave_those_ports_free() {
    local port
    for port in 29501 29500 29502; do
        for rank in 0 1; do start_torch "$port-$rank" $rank $port; done
        eventually has_said "$port-0" 'of 2|error'
    done
    for port in {29499..29503}; do if is_listening "$host:$port"; then false; fi; done
    end_all
}

test_ranks_pass_over_another_job_of_the_user_at_their_first_port() {
    start_torch other-0 0 29500
    eventually is_listening "$host:63284"
    start_torch 1 1 $((29500 + 4536))
    sleep 0.2
    start_torch 0 0 $((29500 + 4536))
    eventually has_said 0 'of 2|error'
    start_torch other-1 1 29500
    end_all
    if has_said other-0 'turned away'; then false; fi
}

test_a_second_job_with_the_same_port_from_its_launcher_is_refused() {
    for rank in 0 1; do start_torch $rank $rank 29500; done
    eventually has_said 0 'of 2|error'
    start_torch twin 0 29500
    ends twin 1 'give each job a port of its own'
    end_all
}

test_a_launcher_that_gives_no_address_is_told_which_variable_to_set() {
    export SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_STEP_ID=0
    start 1 env SLURM_PROCID=1 "$rank_program"
    ends 1 1 'TUTTI_COORDINATOR has no value, and srun gives no address'
    run_pair SLURM_PROCID TUTTI_COORDINATOR="$host:20000"
}

host_shell=$(realpath "$(dirname "$0")/../../support/host-shell")
host=$(own_loopback)
run_tests
