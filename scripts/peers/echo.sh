# shellcheck shell=bash disable=SC2154
# The parts of bench-peers that measure echo. That script sets the variables.

# Prints what the jq filter $1 finds in a trial on the chosen CPUs, in which no request may fail.
measure() {
  trial echo --cpus "$server_cpu" --client-cpus "$client_cpu" --duration "${seconds}s" "${@:2}" |
    jq -e "if .metrics.ok == .metrics.offered then $1 else error(\"requests failed\") end"
}

# Runs the function $1 against the server that the other arguments start, on a port that is free.
with_server() (
  port=$((20000 + RANDOM % 10000))
  while [[ $(ss -Htuan "sport = :$port") ]]; do port=$((port + 1)); done
  taskset -c "$server_cpu" "${@:2}" -p "$port" >"$scratch/server" 2>&1 &
  server=$!
  trap 'kill "$server" 2>/dev/null; wait "$server" || true' EXIT
  for _ in {1..100}; do
    if [[ $(ss -Htulnp "sport = :$port") == *"pid=$server,"* ]]; then
      "$1" "$port"
      exit
    fi
    sleep 0.05
  done
  fail "$2 did not listen: $(cat "$scratch/server")"
)

sockperf_client() {
  taskset -c "$client_cpu" sockperf ping-pong --full-rtt "${tcp[@]}" -i 127.0.0.1 -p "$1" -m 64 \
    -t "$seconds" | awk '/percentile 50\.000/ { print $NF; found = 1 } END { exit !found }'
}

iperf3_client() {
  taskset -c "$client_cpu" iperf3 -c 127.0.0.1 -p "$1" --bidir -l 1M -t "$seconds" --json |
    jq -e '.end | .sum_received.bits_per_second + .sum_received_bidir_reverse.bits_per_second
      | . / 8 / 1073741824'
}

# Each comparison is a function that prints one figure for the contender that it is given.
round_trip() {
  local protocol=$1 tcp=()
  [[ $protocol == udp ]] || tcp=(--tcp)
  case $2 in
    sockperf) with_server sockperf_client sockperf server "${tcp[@]}" -i 127.0.0.1 ;;
    *) measure '.metrics.latency_p50_ns / 1000' --backend "$2" --client-backend "$2" \
      --protocol "$protocol" --connections 1 --payload-size 64 ;;
  esac
}

# iperf3 has one stream each way, which never waits for the other.
bulk() {
  case $1 in
    iperf3) with_server iperf3_client iperf3 -s -B 127.0.0.1 ;;
    *) measure '.metrics.bytes_per_s / 1073741824' --backend "$1" --client-backend "$1" \
      --connections 1 --pipeline 4 --payload-size 1MiB ;;
  esac
}

cpu() {
  measure '.metrics.cpu_per_op_ns / 1000' --backend "$1" --connections 256
}

memory() {
  measure '[.processes[].metrics.max_rss_bytes] | max / 1048576' --backend "$1" \
    --client-backend "$1" --connections 10000
}

part_round_trip() {
  "$root/scripts/need" sockperf ss=iproute2
  compare 'TCP, one connection: median round trip in µs (goal: within 1.10)' sockperf round_trip tcp
  compare 'UDP, one connection: median round trip in µs (goal: within 1.10)' sockperf round_trip udp
}

part_bulk() {
  "$root/scripts/need" iperf3 ss=iproute2
  compare '1 MiB payloads: GiB/s in both directions (iperf3 checks nothing)' iperf3 bulk
}

part_cpu() {
  compare '256 connections: server CPU for each request in µs (goal: a ratio below 1)' tokio cpu
}

part_memory() {
  local backend peak
  printf '\n10,000 connections: peak memory of the larger process in MiB (goal: under 256)\n'
  for backend in "${backends[@]}"; do
    peak=$(memory "$backend")
    printf '%-12s %10.1f\n' "$backend" "$peak"
  done
}
