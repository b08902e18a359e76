#!/usr/bin/env bash
# Jobs under Open MPI's real mpirun, and under the imitated variables of other launchers.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/harness.sh"

mpirun=(mpirun.openmpi --allow-run-as-root --oversubscribe)
require_mpirun() { command -v "${mpirun[0]}" >/dev/null || skip "Open MPI's mpirun is not installed"; }

test_mpirun_starts_ranks_that_share_one_core() {
    require_mpirun
    start job taskset -c "$(awk '{ print $39 }' /proc/self/stat)" "${mpirun[@]}" --mca oob_tcp_if_include lo -n 3 \
        --bind-to none "$rank_program" rejoin
    ends job 0 'rank 0 of 3: self shm shm' 'rank 2 of 3: shm shm self'
}

test_mpirun_starts_ranks_on_two_hosts_through_pmix() {
    require_mpirun
    $has_pmix || skip "tutti was built without PMIx"
    use_hosts 2
    start_on 0 job "${mpirun[@]}" --mca plm_rsh_agent "$host_shell" --host host0:1,host1:2 -n 3 \
        --bind-to core:overload-allowed "$rank_program"
    ends job 0 'rank 0 of 3: self ucx ucx' 'rank 2 of 3: ucx shm self'
}

test_a_time_out_under_mpirun_names_the_rank_that_never_came() {
    require_mpirun
    # shellcheck disable=SC2016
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

test_a_port_without_a_secret_brings_a_warning() {
    run_pair RANK WORLD_SIZE=2 MASTER_ADDR="$host" MASTER_PORT=20000
    has_said 0 "whoever can reach $host:20001 can join"
    for safe in TUTTI_KEY=secret LOCAL_WORLD_SIZE=2; do
        run_pair RANK WORLD_SIZE=2 MASTER_ADDR="$host" MASTER_PORT=20000 TORCHELASTIC_RUN_ID=$$ $safe
        if has_said 0 whoever; then false; fi
    done
}

test_a_launcher_that_gives_no_address_is_told_which_variable_to_set() {
    export SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_STEP_ID=0
    start 1 env SLURM_PROCID=1 "$rank_program"
    ends 1 1 'TUTTI_COORDINATOR has no value, and srun gives no address'
    run_pair SLURM_PROCID TUTTI_COORDINATOR="$host:20000"
}

host_shell=$(realpath "$(dirname "$0")/../support/host-shell")
host=$(own_loopback)
run_tests
